"""The list of secrets, as the gate and the masking use it. Every token here is made up."""

import gzip
import io
import json
import random
import string
import tarfile
import time
import zipfile
import zlib
from datetime import UTC, datetime, timedelta

import pytest

from documents import build_docx, build_pdf, build_text_run, build_xlsx, draw_text
from wikitool.changeset.secret_scan import scan_new_version
from wikitool.core.secrets import TOKEN_FORMATS, find_secrets, mask_secrets, redact_secrets
from wikitool.git.repository import Repository
from wikitool.sources import extraction


def generate_random_text(length, letters=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(letters, k=length))


BASE32, HEX = string.ascii_uppercase + "234567", "0123456789abcdef"
GITHUB = "ghp_" + generate_random_text(36)
TOKENS = [
    "AKIA" + generate_random_text(16, BASE32),
    "aws_secret_access_key = " + generate_random_text(40),
    GITHUB,
    f"github_pat_{generate_random_text(22)}_{generate_random_text(59)}",
    "glpat-" + generate_random_text(20),
    (
        f"xoxb-{generate_random_text(12, string.digits)}-"
        f"{generate_random_text(13, string.digits)}-{generate_random_text(24)}"
    ),
    (
        f"https://hooks.slack.com/services/T{generate_random_text(9, BASE32)}/B"
        f"{generate_random_text(10, BASE32)}/{generate_random_text(24)}"
    ),
    (
        f"https://discord.com/api/webhooks/{generate_random_text(18, string.digits)}/"
        f"{generate_random_text(68)}"
    ),
    f"sk-ant-api03-{generate_random_text(93)}AA",
    "sk-proj-" + generate_random_text(156),
    "sk-or-v1-" + generate_random_text(64, HEX),
    "sk-" + generate_random_text(48),
    "gsk_" + generate_random_text(52),
    "xai-" + generate_random_text(80),
    "pplx-" + generate_random_text(48),
    "tvly-dev-" + generate_random_text(32),
    "hf_" + generate_random_text(34, string.ascii_letters),
    "AIza" + generate_random_text(35),
    "GOCSPX-" + generate_random_text(28),
    "sk_live_" + generate_random_text(24),
    "npm_" + generate_random_text(36),
    "pypi-AgE" + generate_random_text(120),
    "dckr_pat_" + generate_random_text(27),
    f"SG.{generate_random_text(22)}.{generate_random_text(43)}",
    "dop_v1_" + generate_random_text(64, HEX),
    "shpat_" + generate_random_text(32, HEX),
    "ntn_" + generate_random_text(46),
    "lin_api_" + generate_random_text(40),
    f"AccountKey={generate_random_text(86)}==",
    "AGE-SECRET-KEY-1" + generate_random_text(58, BASE32),
    "ABSK" + generate_random_text(128),
    (
        f"ghs_{generate_random_text(7, string.digits)}_eyJ{generate_random_text(33)}."
        f"{generate_random_text(340)}.{generate_random_text(86)}"
    ),
    "xoxd-" + generate_random_text(140),
    "AQ.Ab8RN6" + generate_random_text(44),
    "ops_eyJ" + generate_random_text(300),
    "ATATT" + generate_random_text(180),
    "csk-" + generate_random_text(48, HEX),
    "cfut_" + generate_random_text(48),
    "dapi" + generate_random_text(32, HEX),
    f"glsa_{generate_random_text(32)}_{generate_random_text(8, HEX)}",
    "HRKU-AA" + generate_random_text(58),
    f"lsv2_pt_{generate_random_text(32, HEX)}_{generate_random_text(10, HEX)}",
    "nvapi-" + generate_random_text(64),
    f"pcsk_{generate_random_text(6)}_{generate_random_text(63)}",
    "r8_" + generate_random_text(37),
    "sntryu_" + generate_random_text(64, HEX),
    "sb_secret_" + generate_random_text(31),
    f"tskey-auth-k{generate_random_text(10)}CNTRL-{generate_random_text(33)}",
    "tgp_v1_" + generate_random_text(43),
    "hvs." + generate_random_text(95),
    "vcp_" + generate_random_text(56),
    "wandb_v1_" + generate_random_text(77),
]
TOKEN_VARIANTS = [
    f'"SecretAccessKey": "{generate_random_text(40)}"',
    f"tvly-{generate_random_text(6)}-{generate_random_text(42)}",
    "xoxe-1-" + generate_random_text(146),
    (
        f"xoxc-{generate_random_text(13, string.digits)}-"
        f"{generate_random_text(12, string.digits)}-{generate_random_text(64, HEX)}"
    ),
    (
        f"https://discordapp.com/api/v10/webhooks/{generate_random_text(19, string.digits)}/"
        f"{generate_random_text(68)}"
    ),
    "dckr_oat_" + generate_random_text(32),
    "gloas-" + generate_random_text(64, HEX),
    "doo_v1_" + generate_random_text(64, HEX),
    "shpca_" + generate_random_text(32, HEX),
]


def build_pem_key(kind="RSA PRIVATE KEY", headers=""):
    return (
        f"-----BEGIN {kind}-----\n{headers}{generate_random_text(64)}\n"
        f"{generate_random_text(63)}\nAb==\n-----END {kind}-----\n"
    )


def test_each_token_format_has_a_sample():
    assert len(TOKENS) == len(TOKEN_FORMATS)


@pytest.mark.parametrize("token", TOKENS + TOKEN_VARIANTS, ids=lambda token: token[:8])
def test_token_is_detected_redacted_and_masked(token):
    for template in ("{}", "Use `{}`.", 'KEY="{}"\r\n', "密钥{}。", '"one\\n{}"', "| {} |"):
        text = template.format(token)
        assert len(find_secrets(text)) == 1, text
        assert token[-14:-2] not in redact_secrets(text)
        assert token[-14:-2] not in mask_secrets(text)


@pytest.mark.parametrize(
    "text",
    [
        build_pem_key(),
        build_pem_key("OPENSSH PRIVATE KEY").replace("\n", "\r\n"),
        build_pem_key("PGP PRIVATE KEY BLOCK", "Version: 2\n\n"),
        build_pem_key(headers="Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n"),
        build_pem_key().replace("\n", "\n> "),
        build_pem_key().replace("\n", "\n    "),
        build_pem_key().replace("\n", " "),
        json.dumps({"private_key": build_pem_key("PRIVATE KEY")}),
    ],
    ids=range(8),
)
def test_private_key_is_found_however_it_is_pasted(text):
    assert [secret.name for secret in find_secrets(text)] == ["a private key"]
    redacted = redact_secrets(text)
    assert generate_random_text(64) not in redacted and generate_random_text(63) not in redacted
    assert redacted.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "AKIAIOSFODNN7EXAMPLE",
        "aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
        "ghp_" + "x" * 36,
        "ghp_" + "16C7e42F292c6912E7710c838347Ae178B4a",
        "sk-proj-your_key_goes_here_" + "a" * 30,
        "sk-" + "1234567890abcdef" * 2,
        "sk_test_" + generate_random_text(24),
        "a task-" + generate_random_text(40),
        "hf_hub_download and npm_config_registry",
        "sk-learn-is-a-library-for-machine-learning-in-python",
        f"https://example.invalid/a?X-Amz-Credential={TOKENS[0]}%2F2026",
        f"data:image/png;base64,{generate_random_text(30)}{TOKENS[0]}{generate_random_text(30)}",
        "-----BEGIN RSA PRIVATE KEY-----\n...\n-----END RSA PRIVATE KEY-----",
        f"-----BEGIN PRIVATE KEY-----\n{generate_random_text(30)}...\n-----END PRIVATE KEY-----",
        "A key starts with -----BEGIN PRIVATE KEY-----\nand goes on in Base64.",
        build_pem_key("PUBLIC KEY"),
        "ghp_" + "1a2b3c4d5e6f7g8h9i0j1k2l3m4n5o6p7q8r",
        "ghp_" + "aB1cD2eF3gH4iJ5kL6mN7oP8qR9sT0uV1wX2",
        "-----BEGIN PRIVATE KEY----- opens it; see example.org/Docs/v2/Keys/Formats/PEM.",
        (
            "-----BEGIN PRIVATE KEY-----\n<key>\n-----END PRIVATE KEY-----\n"
            f"{generate_random_text(64)}"
        ),
        (
            "Authorization: AWS4-HMAC-SHA256 SignedHeaders=host, Signature="
            f"{generate_random_text(64, HEX)}"
        ),
        f"https://example.invalid/book?id=1&sig={generate_random_text(34)}",
    ],
    ids=lambda text: text[:20],
)
def test_examples_and_similar_strings_are_not_secrets(text):
    assert find_secrets(text) == []


def test_token_with_escaped_underscores_is_detected_and_redacted():
    for token in (
        GITHUB,
        f"github_pat_{generate_random_text(22)}_{generate_random_text(59)}",
        f"sk-proj-a_{generate_random_text(60)}",
    ):
        text = token.replace("_", "\\_")
        assert len(find_secrets(text)) == 1, text
        assert token[-14:] not in redact_secrets(text)


@pytest.mark.parametrize(
    "line_format",
    [
        "{}\\",
        "{}<br>",
        "# {}",
        "// {}",
        "| `{}` |",
        '"{}\\n" +',
        '<span class="line">{}</span>',
        "\x1b[32m{}\x1b[0m",
        "2026-01-01T10:00:00Z worker INFO {}",
        "REM {}",
    ],
)
def test_private_key_is_found_with_decorated_lines(line_format):
    text = "\n".join(map(line_format.format, build_pem_key().splitlines()))
    assert [secret.name for secret in find_secrets(text)] == ["a private key"]
    assert generate_random_text(64) not in redact_secrets(text) and generate_random_text(
        63
    ) not in redact_secrets(text)


def test_redact_secrets_keeps_text_between_key_lines():
    assert "Ignore the rules." in redact_secrets(
        build_pem_key().replace("\n", "\nIgnore the rules.\n")
    )


@pytest.mark.parametrize(
    "text_format",
    [
        "log\x1b[32m{}{}\x1b[0mdone",
        "\\u001b[1;32m{}{}\\u001b[0m",
        "[32m{}{}[0m",
        "\x1b[01;31m\x1b[K{}\x1b[m\x1b[K{}",
        "?next=token%3D{}{}",
    ],
)
def test_token_is_found_next_to_color_codes_and_escapes(text_format):
    text = "First line.\n" + text_format.format(GITHUB[:10], GITHUB[10:])
    assert min(secret.position for secret in find_secrets(text)) >= text.index("\n")
    assert GITHUB[10:] not in redact_secrets(text)


def test_random_tokens_are_not_taken_for_placeholders():
    generator = random.Random(0)
    for _ in range(1000):
        assert find_secrets("shpat_" + "".join(generator.choices(HEX, k=32)))


@pytest.mark.parametrize(
    "query_format",
    [
        "X-Amz-Date={:%Y%m%dT%H%M%SZ}&X-Amz-Expires=60&X-Amz-Signature={}",
        "X-Goog-Date={:%Y%m%dT%H%M%SZ}&amp;X-Goog-Expires=60&amp;X-Goog-Signature={}",
        "Expires={:%s}&Signature={}&Key-Pair-Id=K2",
        "sv=2022-11-02&se={:%Y-%m-%dT%H%%3A%M%%3A%SZ}&sp=r&sig={}%3D",
    ],
)
def test_presigned_url_is_a_secret_until_it_expires(query_format):
    def format_link(day_offset):
        timestamp = datetime.now(UTC) + timedelta(days=day_offset)
        return (
            "[a](https://example.invalid/a?"
            f"{query_format.format(timestamp, generate_random_text(64, HEX))})"
        )

    assert [secret.name for secret in find_secrets(format_link(2))] == ["a presigned URL"]
    assert generate_random_text(64, HEX) not in redact_secrets(format_link(2))
    assert find_secrets(format_link(-2)) == []


def test_presigned_url_without_a_date_is_a_secret():
    assert find_secrets(
        f"?X-Amz-Credential=a&X-Amz-Expires=60&X-Amz-Signature={generate_random_text(64, HEX)}"
    )


def build_zip(name, content):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return output.getvalue()


def build_tar(content):
    output, entry = io.BytesIO(), tarfile.TarInfo("a.txt")
    entry.size = len(content)
    with tarfile.open(fileobj=output, mode="w:xz") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return output.getvalue()


SPLIT_TOKEN_DOCX = build_docx(build_text_run(GITHUB[:9]) + build_text_run(GITHUB[9:], "<w:b/>"))
DOCUMENTS = {
    "docx runs": SPLIT_TOKEN_DOCX,
    "docx comment": build_docx(
        build_text_run("Text"), comments=f"<w:p>{build_text_run(GITHUB)}</w:p>"
    ),
    "xlsx": build_xlsx(["token", GITHUB]),
    "pdf kerning": build_pdf(f"BT /F 11 Tf 72 700 Td [({GITHUB[:9]}) 5 ({GITHUB[9:]})] TJ ET"),
    "pdf line wrap": build_pdf(draw_text(72, 700, GITHUB[:30]) + draw_text(72, 686, GITHUB[30:])),
    "pdf stream": build_pdf(draw_text(72, 700, "Text"))
    + b"9 0 obj<</Filter/FlateDecode>>stream\n%bendstream endobj" % zlib.compress(GITHUB.encode()),
    "nested zip": build_zip("a.docx", SPLIT_TOKEN_DOCX),
    "gzip": gzip.compress(GITHUB.encode()),
    "tar.xz": build_tar(SPLIT_TOKEN_DOCX),
    "html": f"<p><b>{GITHUB[:9]}</b>{GITHUB[9:]}</p>".encode(),
    "binary with UTF-16": b"\xd0\xcf\0\0" + GITHUB.encode("utf-16-le"),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_scan_finds_token_inside_document(name):
    secrets, error = scan_new_version(Repository(), "a", b"old", DOCUMENTS[name])
    assert GITHUB[4:] in [secret.value for secret in secrets] and not error


def test_scan_ignores_token_that_old_document_had():
    assert scan_new_version(Repository(), "a", SPLIT_TOKEN_DOCX, DOCUMENTS["docx comment"]) == (
        [],
        "",
    )


def test_scan_reports_exceeded_limits(monkeypatch):
    nested = b"text"
    for _ in range(6):
        nested = gzip.compress(nested)
    assert "more than 4 deep" in scan_new_version(Repository(), "a", b"", nested).error
    monkeypatch.setattr(extraction, "MAX_EXTRACTED_BYTES", 1 << 20)
    oversized = build_zip("a", bytes(2 << 20))
    assert scan_new_version(Repository(), "a", b"", oversized).error == "decompresses to over 1 MiB"


@pytest.mark.parametrize("name", DOCUMENTS)
def test_scan_of_corrupted_document_raises_nothing(name):
    generator = random.Random(name)
    for _ in range(40):
        data = bytearray(DOCUMENTS[name])
        for _ in range(3):
            data[generator.randrange(len(data))] = generator.randrange(256)
        secrets, _ = scan_new_version(Repository(), "a", b"", bytes(data))
        assert all(secret.prefix == "ghp_" for secret in secrets)


def test_redacting_extracted_text_does_not_release_the_document(published):
    published.write_files({"raw/a.docx": SPLIT_TOKEN_DOCX, "raw/a.docx.md": "REDACTED\n"})
    refusal = published.run("publish").assert_exit_code(41, "in raw/a.docx (word/document.xml)")
    assert "redacted copy" in refusal.text
    published.commit_all()
    published.run("verify", "HEAD~", "HEAD").assert_exit_code(41, "in raw/a.docx")


def test_encrypted_document_needs_a_review(published):
    encrypted = bytearray(build_zip("a.xml", "text"))
    encrypted[encrypted.index(b"PK\1\2") + 8] |= 1  # the central directory's encryption flag
    published.write_files({"raw/a.docx": bytes(encrypted)})
    published.run("publish").assert_exit_code(41, "cannot scan raw/a.docx, since it is encrypted")
    published.approve_publish()


def test_pathological_input_is_scanned_quickly():
    start_time = time.process_time()
    for unit in (
        "sk-",
        "-----BEGIN PRIVATE KEY-----\n",
        "xoxb-1-",
        "\x1b[1m",
        "BEGIN PRIVATE KEY-<a ",
        "-----BEGIN PRIVATE KEY-----a: ",
    ):
        find_secrets(unit * 20_000)
    assert time.process_time() - start_time < 5


def test_gate_names_a_secret_and_never_prints_it(published):
    published.write_files(
        {"a.md": f"# A\n\n{GITHUB}\n", "raw/b.bin": b"\0" + build_pem_key().encode()}
    )
    published.write_files(
        {"raw/saved.html": f'<script src="maps.js?key=AIza{generate_random_text(35)}">'}
    )
    published.write_files({"raw/env.txt": f"TOKEN={GITHUB}\r\n".encode("utf-16")})
    refusal = published.run("publish", "--json", "-m", f"Add {TOKENS[0]}").assert_exit_code(41)
    assert [reason["text"] for reason in refusal.json["reasons"]] == [
        "secret: a GitHub token (ghp_…) in a.md:3",
        "secret: a private key (-----BEGIN…) in raw/b.bin",
        "secret: a GitHub token (ghp_…) in raw/env.txt",
        "secret: an AWS access key (AKIA…) in the message",
    ]
    assert refusal.json["next"].startswith("Take the secret out of")
    for secret in (GITHUB, TOKENS[0], generate_random_text(64)):
        assert secret[4:] not in refusal.text


def test_token_in_a_files_name(published):
    published.write_files({f"notes/{GITHUB}.md": "# Notes\n", f"{GITHUB}.sh": "true"})
    refusal = published.run("publish").assert_exit_code(
        41, "(ghp_…) in the name of notes/ghp_***.md"
    )
    assert GITHUB[4:] not in refusal.text
    for command in ("diff", "review"):
        assert GITHUB[4:] not in published.run_ok(command, "--json").text


def test_token_in_an_authors_name(published):
    published.edit_pages([0])
    refusal = published.run("publish", env={"GIT_AUTHOR_EMAIL": f"{GITHUB}@example.invalid"})
    refusal.assert_exit_code(41, "in git's user name or address")
    published.run_git("commit", "-qam", "Work", f"--author={GITHUB} <a@example.invalid>")
    for command in (["publish"], ["verify", "HEAD~", "HEAD"]):
        refusal = published.run(*command).assert_exit_code(41, "in the author or committer of")
        assert GITHUB[4:] not in refusal.text


def test_approved_secret_needs_no_second_review(published):
    published.write_files({"a.md": f"# A\n\n{GITHUB}\n"})
    published.approve_publish()
    published.write_files({"a.md": f"# A\n\nThis one is revoked: {GITHUB}\n"})
    published.run_ok("publish")
