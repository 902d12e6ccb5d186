"""The small languages, with the values at their edges. `<name>` stands for a rule."""


def _forms(text):
    return text.split("  ")


NUMBERS = _forms(
    "1  0  2  7  -1  31  64  1000  1001  65536  2147483648  9223372036854775807"
    "  -9223372036854775808  99999999999999999999999  0x1F  1.5  0.0  -0.0  1e3  1e308  1e-320"
    "  1e999  3L  2.5f"
)
_METHODS = """
    equals hashCode toString compareTo length isEmpty isBlank contains indexOf lastIndexOf charAt
    startsWith endsWith equalsIgnoreCase matches substring trim strip toUpperCase toLowerCase split
    replace size get containsKey containsValue getOrDefault keySet values intValue longValue
    doubleValue booleanValue
"""
_TIME_METHODS = """
    toEpochMilli getEpochSecond toEpochSecond getNano isAfter isBefore until truncatedTo atZone
    atOffset toInstant toLocalDate getYear getMonthValue getDayOfMonth getDayOfYear getDayOfWeek
    getHour getMinute getSecond plus minus plusNanos plusMillis minusSeconds plusMinutes minusHours
    plusDays minusDays equals compareTo toString hashCode
"""
_OPERATORS = "+ - * / % ^ == != < <= > >= and or && || ?: div mod eq lt between matches"
KEYS = "n f s u list lines map none yes big deep empty long size key value 0 missing".split()  # noqa: SIM905

GRAMMAR = {
    "number": NUMBERS,
    "key": KEYS,
    "path": _forms("payload.<key>  payload  <path>.<key>  metadata.<key>  metadata.a.b"),
    "zone": _forms(
        "UTC  Europe/Berlin  America/Sao_Paulo  Australia/Lord_Howe  Pacific/Apia  Asia/Kolkata"
        "  +05:30  -18:00  +99:99  Z  Europe  ../x  tzdata.zi"
    ),
    # Expressions
    "expression": _forms(
        "<atom>  <atom><step>  <atom><step><step>  (<expression>)<step>  timestamp<time>"
        "  <expression> <operator> <expression>  (<expression>) <operator> (<expression>)"
        "  <expression> ? <expression> : <expression>  -<atom>  !<atom>  <path> matches '<regex>'"
        "  <atom> between {<atom>, <atom>}  <path>.split('<regex>', <number>)"
    ),
    "atom": _forms(
        "<path>  <number>  <string>  <key>  null  true  #this  #root  #payload  #metadata  #limit"
        "  timestamp  id  {}  {:}  {<expression>, <expression>}  {a: <expression>, 'b': <atom>}"
        "  {<atom>: <atom>}  (<expression>)  #payload.<key>  T(x)  @bean  new x()"
    ),
    "string": _forms(
        "'a'  ''  'it''s'  \"😀é\"  '<key>'  '<number>'  '<zone>'  'DAYS'  'NANOS'  'MONTHS'  'yes'"
        "  '2025-01-01T00:00:00Z'  '0001-01-01T00:00:00+14:00'  '9999-12-31T23:59:59-14:00'"
    ),
    "step": _forms(
        ".<key>  ?.<key>  [<expression>]  ?.[<atom>]  .?[<expression>]  .![<expression>]"
        "  .^[<expression>]  .$[<expression>]  .<method>(<arguments>)  ?.<method>(<arguments>)"
    ),
    "time": _forms(".<time_method>(<arguments>)  .<time_method>(<arguments>)<time>  <step>"),
    "arguments": ["", "<atom>", "<atom>, <atom>", "<string>", "<number>", "<number>, <string>"],
    "operator": _OPERATORS.split(),
    "method": _METHODS.split(),
    "time_method": _TIME_METHODS.split(),
    "simple": _forms("<path> exists  <path> == <atom>  <path> matches <regex>"),
    # Patterns
    "regex": _forms(
        "<piece>  <piece><regex>  <piece><repeat><regex>  <regex>|<regex>  (?<flags>)<regex>"
    ),
    "piece": _forms(
        r"a  .  <escape>  [<members>]  [^<members>]  (<regex>)  (?:<regex>)  (?<x><regex>)  ^  $"
        r"  (?=<regex>)  (?<flags>:<regex>)  \Q<regex>\E  \Q  # note  😀"
    ),
    "members": _forms(
        "a  a-z  z-a  <escape>  <escape>-<escape>  <members><members>  [<members>]  ]  -"
        "  <members>&&<members>  <members>&&[^<members>]  [:alpha:]"
    ),
    "escape": _forms(
        r"\d  \W  \s  \h  \H  \v  \V  \R  \b  \Z  \1  \k<x>  \.  \t  \e  \cA  \c  \0101  \08  \x41"
        r"  \x{1F600}  \x{110000}  \x{<number>}  \u00e9  \ud83d\ude00  \ud800  \u12  \pL  \P{Lu}"
        r"  \p{Alpha}  \P{Punct}  \p{IsGreek}  \p{InGreek}  \p{javaLowerCase}  \p{sc=Han}  \p{  \C"
    ),
    "repeat": _forms("*  +  ?  *?  ++  {<number>}  {<number>,}  {2,<number>}  {999}  {"),
    "flags": _forms("i  s  m  x  u  U  d  -i  <flags><flags>"),
    # Templates
    "template": _forms("{{<value>}}  <tag><template>  text <template>  <block><template>"),
    "tag": _forms(
        r"{{<value>}}  {{{<value>}}}  {{&<value>}}  {{~<value>~}}  {{lookup <value> <value>}}"
        r"  {{! note }}  {{!-- }} --}}  \{{x}}  {{> part}}  {{else}}  {{<value> a=<value>}}"
        r"  {{{{raw}}}}<template>{{{{/raw}}}}"
    ),
    "block": _forms(
        "{{#if <value>}}<template>{{/if}}  {{#each <value>}}<template>{{else}}<template>{{/each}}"
        "  {{#unless <value>}}<template>{{/unless}}  {{#with <value>}}<template>{{/with}}"
        "  {{#if <value>}}a{{else if <value>}}<template>{{/if}}  {{^<key>}}<template>{{/<key>}}"
        "  {{#each <value> as |x i|}}{{x}}<template>{{/each}}"
        "  {{#each @root.<path>}}<block>{{/each}}"
    ),
    "value": _forms(
        "<path>  <key>  this  .  @index  @key  @last  @root  @root.<path>  ../<value>  this.<key>"
        "  <path>.[<number>]  [<key>]  <number>  <string>  null  true  (lookup <value> <value>)"
        "  @../index  timestamp"
    ),
    # Placeholders
    "interpolated": _forms(
        "${<source>}  ${<source>:<suffix>}  a <interpolated>  <interpolated><interpolated>"
        "  decrypted:<key>  ${<interpolated>}  ${  $$"
    ),
    "source": _forms(
        "<path>  start.<key>  message.id  message.timestamp  message.<key>  context.nodeId"
        "  context.<key>  env.YUKTA_VAR_N  env.API_KEY  env.<key>  sys.os.name  sys.yukta.var.<key>"
        "  decrypted:<key>  decrypted:  HOME  payload."
    ),
    "suffix": _forms("int  integer  long  double  float  bool  boolean  string  INT  date"),
    # Cron
    "cron": _forms(
        "<term> <term> <day> <month> <weekday>  <term> <term> <term> <day> <month> <weekday>"
        "  @daily  @never  <term> <term>"
    ),
    "small": _forms("1  0  2  5  7  12  23  24  29  30  31  32  59  60  <number>"),
    "term": _forms("*  <small>  <small>-<small>  <term>/<small>  <term>,<term>  ?"),
    "day": _forms("*  <term>  L  LW  L-<small>  <small>W  <day>,<day>"),
    "month": _forms("*  <term>  FEB  nov-feb  JAN-DEC/<small>"),
    "weekday": _forms(
        "*  <term>  MON  SAT-SUN  7-<small>  FRIL  <small>L  L  <weekday>#<small>"
        "  <weekday>,<weekday>"
    ),
    # The other texts of a node's config
    "word": _forms(
        "a  default  error  in  out  flow  <key>  <path>  <expression>  <template>  <interpolated>"
        "  <url>  <sql>  <cron>  <zone>  <regex>  <number>  <simple>  <script>  <number>s"
        "  PT<number>H"
        "  <number>MB  sh  -c  <file>  a.b  a..b  *  string  junit  MAPPER  FILTER  LOOP_STREAM"
    ),
    "url": _forms(
        "<scheme>://<host>/<file>  <scheme>://u:<interpolated>@<host>:<number>/<file>?a=<key>#b"
        "  <scheme>://<host>:<number>  <scheme>:<file>"
    ),
    "scheme": _forms(
        "http  https  sqlite  postgresql  jdbc:postgresql  jdbc:sqlite  r2dbc:h2  file"
    ),
    "host": _forms("a.invalid  [::1]  [  é.invalid  xn--.invalid  a..invalid  <interpolated>  a,b"),
    "file": _forms("a.txt  **/*.xml  ../a  /a  %00  %zz  ~x/a  [  <interpolated>  :memory:"),
    "sql": _forms(
        "select 1  select <sql> ?  select $<number>  <sql>; <sql>  '<sql>  /* <sql>  -- <sql>"
        "  $a$<sql>$a$  update t set a = :<key>  with a as (<sql>) <sql>"
    ),
    "script": _forms("payload.a  ({a: <script>})  /<regex>/  `${<script>}`  [<script>]"),
}
