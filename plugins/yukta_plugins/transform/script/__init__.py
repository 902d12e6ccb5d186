"""JavaScript for MAPPER, on QuickJS in worker processes.

Threads would not do: QuickJS's time limit counts the CPU of the whole process, and nothing can
stop a script from outside.
"""

from yukta_plugins.transform.script.script import Script, ScriptFailed, ScriptSettings

__all__ = ["Script", "ScriptFailed", "ScriptSettings"]
