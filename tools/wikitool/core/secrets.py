"""Detects and masks secrets. The gate, labels, logs and error messages share these patterns."""

import re
import time

from wikitool.core.startup import Record


class TokenFormat(Record):
    """A token format. A substring search for `prefixes` usually avoids running the pattern."""

    name: str
    prefixes: tuple[str, ...]
    body_pattern: str


class Secret(Record):
    """A secret that was detected in a text."""

    name: str
    prefix: str  # the part that is safe to display
    value: str  # for a private key, its Base64 lines without their markup
    position: int  # an offset on the line where it starts
    member: str = ""  # the part of a document or archive that `position` refers to


def _define_token(name: str, prefixes: str, body_pattern: str) -> TokenFormat:
    return TokenFormat(name=name, prefixes=tuple(prefixes.split()), body_pattern=body_pattern)


_ALNUM = "[A-Za-z0-9]"
_ESCAPED_UNDERSCORE = r"\_"  # as formatters and web clippers write an underscore in Markdown
_URL_SAFE = r"(?:[A-Za-z0-9-]|\\?_)"
_BASE64 = "[A-Za-z0-9+/]"
_ASSIGNMENT = r"""[\\"'`*|\t :=>]{1,12}"""
_HEX = "[0-9a-f]"
TOKEN_FORMATS = (
    _define_token("an AWS access key", "AKIA", "[A-Z0-9]{16}"),
    _define_token(
        "an AWS secret key",
        "secret_access_key SECRET_ACCESS_KEY SecretAccessKey secretAccessKey",
        _ASSIGNMENT + _BASE64 + "{40}",
    ),
    _define_token("an AWS Bedrock key", "ABSK bedrock-api-key-", _BASE64 + "{109,4000}"),
    _define_token("a GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_", _ALNUM + "{36,255}"),
    _define_token("a GitHub token", "ghs_", r"\d{1,12}\\?_eyJ(?:[A-Za-z0-9.-]|\\?_){60,2000}"),
    _define_token("a GitHub token", "github_pat_", r"(?:[A-Za-z0-9]|\\?_){60,255}"),
    _define_token(
        "a GitLab token",
        "glpat- glrt- gldt- glptt- gloas- glcbt- glft- glffct- glimt- glagent- glsoat- GR1348941",
        _URL_SAFE + "{20,300}",
    ),
    _define_token(
        "a Slack token",
        "xoxb- xoxp- xoxa- xoxs- xoxc- xoxe- xoxr- xapp-",
        r"\d{1,15}-[A-Za-z0-9-]{20,250}",
    ),
    _define_token("a Slack cookie", "xoxd-", "[A-Za-z0-9+/%]{100,1000}"),
    _define_token(
        "a Slack webhook",
        "hooks.slack.com/",
        r"(?:services|workflows|triggers)/[TE]\w{8,12}/(?:\w{8,20}/){1,2}\w{24,32}",
    ),
    _define_token(
        "a Discord webhook",
        "discord.com/api/ discordapp.com/api/",
        r"(?:v\d\d?/)?webhooks/\d{17,20}/" + _URL_SAFE + "{60,80}",
    ),
    _define_token("an Anthropic key", "sk-ant-", r"[a-z]{3,5}\d\d-" + _URL_SAFE + "{40,400}"),
    _define_token("an OpenAI key", "sk-proj- sk-svcacct- sk-admin-", _URL_SAFE + "{40,250}"),
    _define_token("an OpenRouter key", "sk-or-v1-", _HEX + "{64}"),
    _define_token("a model provider's key", "sk-", _ALNUM + "{32,64}"),
    _define_token("a Groq key", "gsk_", _ALNUM + "{52}"),
    _define_token("an xAI key", "xai-", _ALNUM + "{70,120}"),
    _define_token("a Perplexity key", "pplx-", _ALNUM + "{48}"),
    _define_token("a Tavily key", "tvly-", f"(?:{_ALNUM}{{3,6}}-){{0,2}}" + _ALNUM + "{32,60}"),
    _define_token("a Hugging Face token", "hf_ api_org_", _ALNUM + "{34}"),
    _define_token("a Google API key", "AIza", _URL_SAFE + "{35}"),
    _define_token("a Gemini key", "AQ.Ab8RN6", _URL_SAFE + "{44}"),
    _define_token("a Google OAuth secret", "GOCSPX-", _URL_SAFE + "{28}"),
    _define_token("a Stripe key", "sk_live_ rk_live_ sk_prod_ rk_prod_", _ALNUM + "{24,250}"),
    _define_token("an npm token", "npm_", _ALNUM + "{36}"),
    _define_token("a PyPI token", "pypi-AgE", _URL_SAFE + "{50,1000}"),
    _define_token("a Docker Hub token", "dckr_pat_ dckr_oat_", _URL_SAFE + "{27,32}"),
    _define_token("a SendGrid key", "SG.", _URL_SAFE + r"{22}\." + _URL_SAFE + "{43}"),
    _define_token("a DigitalOcean token", "dop_v1_ doo_v1_ dor_v1_", _HEX + "{64}"),
    _define_token("a Shopify token", "shpat_ shpss_ shpca_ shppa_", _HEX + "{32}"),
    _define_token("a Notion token", "ntn_", _ALNUM + "{46}"),
    _define_token("a Linear key", "lin_api_", _ALNUM + "{40}"),
    _define_token("an Azure storage key", "AccountKey=", _BASE64 + "{86}=="),
    _define_token("an age key", "AGE-SECRET-KEY-1", "[A-Z0-9]{58}"),
    _define_token("a 1Password token", "ops_eyJ", _URL_SAFE + "{100,2000}"),
    _define_token("an Atlassian token", "ATATT", _URL_SAFE + "{100,300}"),
    _define_token("a Cerebras key", "csk-", "[a-z0-9]{48}"),
    _define_token("a Cloudflare token", "cfut_ cfat_", _ALNUM + "{48}"),
    _define_token("a Databricks token", "dapi", _HEX + "{32}"),
    _define_token("a Grafana token", "glsa_", _ALNUM + r"{32}\\?_" + _HEX + "{8}"),
    _define_token("a Heroku key", "HRKU-", _URL_SAFE + "{60}"),
    _define_token("a LangSmith key", "lsv2_pt_ lsv2_sk_", _HEX + r"{32}\\?_" + _HEX + "{10}"),
    _define_token("an NVIDIA key", "nvapi-", _URL_SAFE + "{60,70}"),
    _define_token("a Pinecone key", "pcsk_", _ALNUM + r"{5,6}\\?_" + _ALNUM + "{63}"),
    _define_token("a Replicate token", "r8_", _ALNUM + "{37}"),
    _define_token("a Sentry token", "sntryu_ sntrys_", _BASE64 + "{64,400}"),
    _define_token("a Supabase key", "sb_secret_ sbp_", _URL_SAFE + "{31,40}"),
    _define_token(
        "a Tailscale key", "tskey-", f"(?:[a-z]{{3,7}}-)?{_ALNUM}{{8,24}}-{_ALNUM}{{20,64}}"
    ),
    _define_token("a Together AI key", "tgp_v1_", _URL_SAFE + "{43}"),
    _define_token("a Vault token", "hvs. hvb.", _URL_SAFE + "{90,300}"),
    _define_token("a Vercel token", "vcp_ vck_ vca_ vci_ vcr_", _URL_SAFE + "{56}"),
    _define_token("a Weights & Biases key", "wandb_v1_", _URL_SAFE + "{77}"),
)

_MIN_TOKEN_WORD_LENGTH = len("SecretAccessKey")  # a space may follow only such a prefix

# ESC may be escaped, as in a notebook's JSON, or lost in copying.
_COLOR_CODE = r"(?:\x1b|␛|\^\[|\\(?:e|033|x1[bB]|u001[bB]))\\?\[[0-9;]{0,40}[mK]|\\?\[[0-9;]{1,40}m"
_HAS_COLOR_CODE = r"\[[0-9;]{1,40}m"

PRIVATE_KEY_MARKER = "PRIVATE KEY"
_KEY_BOUNDARY = rf"(?:(BEGIN)|END) [A-Z0-9 ]{{0,30}}{PRIVATE_KEY_MARKER}(?: BLOCK)?(?= ?\\?[-–—])"
_KEY_MARKUP = r"</?[A-Za-z][^<>]{0,200}>|\\[nrt]|\\u00[0-9a-fA-F]{2}|&#?\w{1,8};|%0[AD]"
_KEY_LINE = r"(?:[A-Za-z0-9+/=]|\\[+/=]){20,}+"
_MIN_FULL_KEY_LINE_LENGTH = 60  # PEM wraps at 64 characters, and OpenSSH at 70
_MAX_KEY_GAP_LENGTH = 400  # for the headers of an encrypted key, or a log's prefix
_MAX_TRUNCATED_KEY_LENGTH = 150

# The query parameter of S3, Cloud Storage, CloudFront and their imitators, and that of Azure.
_SIGNATURE = (
    r"[Ss]ig(?:nature)?(?:=|%3D)((?:[A-Za-z0-9+/~-]|\\?_|%(?:25)?(?:2[BFbf]|3[Dd])){26,2000})"
)
_SIGNATURE_HINTS = ("ignature=", "ignature%3D", "sig=", "sig%3D")
_QUERY = r"""[^\s"'<>()?]{30,}"""

_PLACEHOLDER = (
    r"(?i)example|sample|placeholder|redacted|changeme|dummy|your[_-]|"
    r"12345678|abcdefgh|x{6}|0{10}"
)
# The example keys in the vendors' documentation, by the characters that follow the prefix.
_DOCUMENTED_KEY_PREFIXES = (
    "16C7e42F292c6912",
    "1B4a2e77838347a7",
    "Eby8vdM02xNOcqFl",
    "SyDaGmWKa4JsXZ",
)
_MIN_DISTINCT_CHARACTERS = 4
_MIN_COUNTING_RATIO = 0.6

# Masking is broader than detection: it also covers any value in the position of a password.
_MASKING_HINTS = ("://", "key", "token", "secret", "pass", "pwd", "auth", "bearer", "credential")
_MASKING_OPTIONS = ("-u", "-p")
_MASK_ONLY_PREFIXES = ("sk_", "ASIA", "eyJ")
_MASKED_PREFIXES = (
    *(prefix for token_format in TOKEN_FORMATS for prefix in token_format.prefixes),
    *_MASK_ONLY_PREFIXES,
)
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|[^\s"'&]+)"""
_CONTEXT_PATTERNS = (
    r"(://)(?:[^/\s]+(?=@)|[^/\s:]+:(?!\d+/)\S+(?=@)|[^/\s]{200,})",
    r"(?i)((?:bearer|basic|authorization:\s*token)\s+)[\w.+/=~-]{6,}",
    rf"""(?i)((?:key|token|secret|passw(?:or)?d|pwd|pass|credentials?)["']?\s*[=:]\s*){_VALUE}""",
    rf"(?i)((?:--|\w_)[\w-]{{0,40}}(?:key|token|secret|password)\s+){_VALUE}",
    rf"(\b(?:sshpass|mysql\w*|login)\s(?:[^;&|]{{0,200}}?\s)?-p\s*){_VALUE}",
    r"(?i)([?&;-]sig(?:nature)?=)[^\s\"'&]+",
    r"((?:\s-u|--user)[ =]?['\"]?[\w.@-]+:)[^\s'\"]+",
)


def find_secrets(text: str) -> list[Secret]:
    """Return the private keys, tokens and presigned URLs in `text`, except obvious examples."""
    secrets_by_value: dict[str, Secret] = {}
    for variant in _strip_color_codes(text):
        for secret in (
            _find_private_keys(variant) + _find_tokens(variant) + _find_signed_urls(variant)
        ):
            secrets_by_value.setdefault(secret.value, secret)
    return [secret for secret in secrets_by_value.values() if not _is_example(secret.value)]


def is_public_secret(secret: Secret, path: str) -> bool:
    """A Google API key in a saved web page is public, since every visitor receives it."""
    return secret.prefix == "AIza" and path.lower().endswith((".html", ".htm"))


def redact_secrets(text: str) -> str:
    """Replace exactly what `find_secrets` detects with `***`, preserving the line count."""
    for secret in find_secrets(text):
        text = _redact_secret(text, secret)
    return text


def mask_secrets(text: str) -> str:
    """Mask anything that may be a secret, for text in which a false positive is harmless."""
    if PRIVATE_KEY_MARKER in text:
        text = redact_secrets(text)
    folded = text.lower()
    # Compiling the patterns would take a tenth of a hook's time, so plain text skips them.
    if any(hint in folded for hint in _MASKING_HINTS + _MASKING_OPTIONS):
        for pattern in _CONTEXT_PATTERNS:
            text = re.sub(pattern, r"\1***", text)
    for prefix in _MASKED_PREFIXES:
        if prefix in text:
            text = re.sub(
                rf"({_build_prefix_pattern(prefix)})[A-Za-z0-9_./+=-]{{12,}}", r"\1***", text
            )
    return text


def _redact_secret(text: str, secret: Secret) -> str:
    """Replace each line of `secret.value`, so that a review still shows the text between them."""
    for line in secret.value.split("\n"):
        if line in text:
            text = text.replace(line, "***")
        elif re.search(_HAS_COLOR_CODE, text):
            text = re.sub(f"(?:{_COLOR_CODE})*".join(map(re.escape, line)), "***", text)
    return text


def _strip_color_codes(text: str) -> list[str]:
    """Return `text` with each color code as a word boundary, and `text` without them.

    A code can stand before a token or, as with grep, inside it. Lines keep their offsets.
    """
    if not re.search(_HAS_COLOR_CODE, text):
        return [text]
    color_code = re.compile(_COLOR_CODE)
    return [
        color_code.sub(lambda code: " " * len(code[0]), text),
        "\n".join(color_code.sub("", line).ljust(len(line)) for line in text.split("\n")),
    ]


def _find_private_keys(text: str) -> list[Secret]:
    if PRIVATE_KEY_MARKER not in text:
        return []
    boundaries = list(re.finditer(_KEY_BOUNDARY, text))
    ends = [*(boundary.start() for boundary in boundaries[1:]), len(text)]
    return [
        Secret(name="a private key", prefix="-----BEGIN", value=value, position=boundary.start())
        for boundary, end in zip(boundaries, ends, strict=False)
        if boundary[1] and (value := _extract_key_lines(text[boundary.end() : end]))
    ]


def _extract_key_lines(body: str) -> str:
    """Return the Base64 lines at the start of `body`, whatever markup or prefix they carry."""
    body = re.sub(_KEY_MARKUP, " ", body)
    lines: list[str] = []
    offset = 0
    for line in re.finditer(_KEY_LINE, body):
        gap = body[offset : line.start()]
        if len("".join(gap.split())) > _MAX_KEY_GAP_LENGTH:
            break
        # After words, a short run is more likely a path or a hash in prose about keys.
        if lines or len(line[0]) >= _MIN_FULL_KEY_LINE_LENGTH or not re.search("[A-Za-z]", gap):
            lines.append(line[0])
            offset = line.end()
    value = "\n".join(lines)
    is_truncated = body[offset : offset + 20].lstrip().startswith(("...", "…"))
    is_mixed_case = value not in (value.lower(), value.upper())
    is_excerpt = is_truncated and len(value) <= _MAX_TRUNCATED_KEY_LENGTH
    return value if is_mixed_case and not is_excerpt else ""


def _find_tokens(text: str) -> list[Secret]:
    tokens = []
    has_escapes = _ESCAPED_UNDERSCORE in text
    # Most of a page is short words, which are not worth searching once for each prefix.
    long_words = " ".join({word for word in text.split() if len(word) >= _MIN_TOKEN_WORD_LENGTH})
    for token_format in TOKEN_FORMATS:
        prefixes = list(token_format.prefixes)
        if has_escapes:
            prefixes += [
                prefix.replace("_", _ESCAPED_UNDERSCORE) for prefix in prefixes if "_" in prefix
            ]
        for prefix in prefixes:
            if prefix in long_words:
                tokens += _find_tokens_with_prefix(token_format, prefix, text)
    return tokens


def _find_tokens_with_prefix(token_format: TokenFormat, prefix: str, text: str) -> list[Secret]:
    pattern = f"{_build_prefix_pattern(prefix)}({token_format.body_pattern})(?!{_ALNUM})"
    return [
        Secret(name=token_format.name, prefix=prefix, value=match[1], position=match.start())
        for match in re.finditer(pattern, text)
        if not _is_presigned_url_key_id(text, match.start())
    ]


def _build_prefix_pattern(prefix: str) -> str:
    """Return a pattern for `prefix` at the start of a word or after an escape sequence.

    The lookbehind follows the prefix, since `re` searches fastest for a leading literal.
    """
    literal = re.escape(prefix)
    escapes = (r"\\[nrt]", r"\\u[0-9a-fA-F]{4}", "%[0-9A-F]{2}")
    after_escape = "|".join(f"(?<={escape}{literal})" for escape in escapes)
    return f"{literal}(?:(?<!{_ALNUM}{literal})|{after_escape})"


def _is_presigned_url_key_id(text: str, position: int) -> bool:
    """The key id in a presigned URL grants nothing; `_find_signed_urls` checks its signature."""
    return text.endswith(("Credential=", "Credential%3D", "AWSAccessKeyId="), 0, position)


def _find_signed_urls(text: str) -> list[Secret]:
    """Return the signatures of the presigned URLs that have not expired."""
    if not any(hint in text for hint in _SIGNATURE_HINTS):
        return []
    return [
        Secret(name="a presigned URL", prefix="signature=", value=signature, position=query.start())
        for query in re.finditer(_QUERY, text)
        if (signatures := re.findall(_SIGNATURE, query[0]))
        and _grants_access(_parse_query(query[0]))
        for signature in signatures
    ]


def _parse_query(query: str) -> dict[str, str]:
    """Return the parameters by lower-case name, without a prefix such as `x-amz-`."""
    from urllib.parse import unquote  # too slow to import in a hook

    query = re.sub(r"\\?&(?:amp;)?|\\u0026|[?;]", "&", unquote(unquote(query)).lower())
    return dict(re.findall(r"(?:^|&)(?:x-[a-z]+-)?([\w-]+)=([\w:-]*)", query))


def _grants_access(parameters: dict[str, str]) -> bool:
    """Whether the query is that of a presigned URL, and gives no expiry time in the past."""
    from datetime import UTC, datetime  # too slow to import in a hook

    def parse_timestamp(value: str) -> float:
        return datetime.fromisoformat(value.upper()).replace(tzinfo=UTC).timestamp()

    if parameters.keys().isdisjoint(("expires", "key-pair-id", "sv", "se")):
        return False
    try:
        if "se" in parameters:
            expiry = parameters["se"]
            return (int(expiry) if expiry.isdecimal() else parse_timestamp(expiry)) > time.time()
        # Version 4 signatures give a duration from `date`, and older ones a Unix time.
        is_duration = "credential" in parameters or "date" in parameters
        start = parse_timestamp(parameters["date"]) if is_duration else 0
        return int(parameters["expires"]) > time.time() - start
    except KeyError, ValueError:
        return True


def _is_example(value: str) -> bool:
    start = value[:120]  # a long key can contain any short word by chance
    return (
        len(set(value)) < _MIN_DISTINCT_CHARACTERS
        or value.startswith(_DOCUMENTED_KEY_PREFIXES)
        or re.search(_PLACEHOLDER, start) is not None
        or _is_counting_sequence(start)
    )


def _is_counting_sequence(value: str) -> bool:
    """Whether `value` interleaves up to three ascending sequences, as `1a2b3c` and `aB1bC2` do."""
    codes = [ord(character) for character in value.lower() if character.isalnum()]
    for stride in (1, 2, 3):
        steps = [second - first for first, second in zip(codes, codes[stride:], strict=False)]
        # Two letters and a digit, as in `aB1cD2`, advance the letters by two.
        ascending_count = steps.count(1) + (steps.count(2) if stride == 3 else 0)
        if ascending_count > _MIN_COUNTING_RATIO * len(steps):
            return True
    return False
