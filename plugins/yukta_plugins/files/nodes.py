"""The node types `FILE_READ` and `FILE_WRITE`."""

import os
import re
from pathlib import Path
from typing import Any, Literal

import attrs
import msgspec
from attrs.validators import gt, min_len, optional

from yukta.expressions import text_form
from yukta.plugin import (
    BadInput,
    Context,
    Json,
    Message,
    NodeError,
    Processor,
    Route,
    Site,
    Traits,
    doc,
    setting,
)
from yukta_plugins.files.confined import ConfinedFile, real

_JSON_MEDIA_TYPE = re.compile(r"\s*[\w.-]+/([\w.-]+\+)?json\s*(;|$)", re.IGNORECASE)


@attrs.frozen(kw_only=True)
class FileSettings:
    """Where `FILE_READ` and `FILE_WRITE` may work."""

    allowed_root: str | None = attrs.field(
        default=None,
        validator=optional(min_len(1)),
        metadata=setting(
            "yukta.files.allowed-root", "The folder in which every `baseDir` must lie. Unset: any"
        ),
    )


def _path_text(path: str | os.PathLike[str]) -> str:
    return os.fspath(path)


@attrs.frozen(kw_only=True)
class _FileNode(Processor):
    opt_in = True

    base_dir: str = attrs.field(
        converter=_path_text,
        validator=min_len(1),
        metadata=doc("The folder that no path may leave, by `..` or by a link"),
    )
    path: str | None = attrs.field(
        default=None,
        metadata=doc(
            "The file, relative to `baseDir` and taken literally. Default: `payload.path`"
        ),
    )
    failure_mode: Literal["ERROR", "CONTINUE"] = attrs.field(
        default="ERROR",
        metadata=doc("`CONTINUE` sends a message that fails to the port `error`, with the reason"),
    )
    _allowed_root: str | None = attrs.field(init=False, default=None, repr=False, eq=False)

    def prepare(self, site: Site) -> None:
        object.__setattr__(self, "_allowed_root", site.settings(FileSettings).allowed_root)
        if os.name != "posix":
            site.refuse(None, f"{self.type_name} needs a POSIX system, such as Linux or macOS")
        for field, text in (("baseDir", self.base_dir), ("path", self.path)):
            if text is not None and "${" in text:
                site.warn(field, "takes no placeholders; a message names its file in payload.path")
        try:
            self._base()
        except (NodeError, ValueError) as error:
            site.refuse("baseDir", str(error))
        try:
            if self.path is not None and "\0" not in self.base_dir:
                ConfinedFile.locate(real(self.base_dir), self.path)
        except BadInput as error:
            site.refuse("path", str(error))

    def traits(self) -> Traits:
        return Traits(ports=("default",) if self.failure_mode == "ERROR" else ("default", "error"))

    def process(self, message: Message, ctx: Context) -> Any:
        try:
            return self._attempt(message)
        except (NodeError, OSError) as error:
            if self.failure_mode == "ERROR":
                raise
            detail = f"{type(error).__name__}: {error}"
        ctx.log(f"A message failed and was sent to the error port: {detail}", "WARN")
        failed = message.replace(
            origDest=ctx.node_id, failureReason="PROCESSING_FAILED", exceptionDetail=detail
        )
        return Route("error", failed)

    def _attempt(self, message: Message) -> Any:
        name = self.path if self.path is not None else _entry(message.payload, "path")
        if not isinstance(name, str):
            raise BadInput(
                "there is no path: set `path` in the config, or send payload.path as text"
            )
        try:
            return self._use(ConfinedFile.locate(self._base(), name), message)
        except OSError as error:
            # The system's own text quotes the path, which may be part of the payload.
            named = "payload.path" if self.path is None else repr(self.path)
            raise OSError(error.errno, f"{error.strerror}: {named} in {self.base_dir}") from None

    def _base(self) -> Path:
        """Looked up for each message, because links can change after validation."""
        base = real(self.base_dir)
        if self._allowed_root is not None and not base.is_relative_to(real(self._allowed_root)):
            raise NodeError("baseDir lies outside yukta.files.allowed-root")
        return base

    def _use(self, file: ConfinedFile, message: Message) -> Any:
        raise NotImplementedError


@attrs.frozen(kw_only=True)
class FileRead(_FileNode):
    """Reads a UTF-8 file, and emits `{"path", "content"}` with the absolute path.

    A byte order mark is left out. The type is off until `yukta.plugins.enabled` names it.
    """

    type_name = "FILE_READ"

    max_bytes: int = attrs.field(
        default=10 * 2**20, validator=gt(0), metadata=doc("A larger file is an error")
    )

    def _use(self, file: ConfinedFile, message: Message) -> Json:
        try:
            content = file.read(self.max_bytes).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            problem = f"the file is not UTF-8 text: {error.reason} at byte {error.start}"
            raise NodeError(problem) from None
        return {"path": str(file.path), "content": content}


@attrs.frozen(kw_only=True)
class FileWrite(_FileNode):
    """Writes a UTF-8 file, creating its folders, and passes the message on unchanged.

    Content that is not a string is written in its text form, or as JSON if the message's
    `formatIndicator` is a JSON media type. The type is off until `yukta.plugins.enabled` names it.
    """

    type_name = "FILE_WRITE"

    content_field: str = attrs.field(
        default="content",
        metadata=doc("The payload's key to write. A payload that is no object is written whole"),
    )
    append: bool = attrs.field(
        default=False,
        metadata=doc("Add the text and a newline. Otherwise the file is replaced in one step"),
    )

    def _use(self, file: ConfinedFile, message: Message) -> Message:
        content = self._content(message)
        if self.append:
            file.append(content + b"\n")
        else:
            file.overwrite(content)
        return message

    def _content(self, message: Message) -> bytes:
        payload = message.payload
        content = payload.get(self.content_field) if isinstance(payload, dict) else payload
        if content is None:
            raise BadInput(f"nothing to write: payload.{self.content_field} is absent or null")
        as_json = _JSON_MEDIA_TYPE.match(str(message.field("formatIndicator")))
        if as_json and not isinstance(content, str):
            return msgspec.json.encode(content)
        return text_form(content).encode()


def _entry(payload: Json, key: str) -> Json:
    return payload.get(key) if isinstance(payload, dict) else None
