"""Approvals as OpenSSH signatures in commit messages, which any repository can verify."""

import base64
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from wikitool.core.errors import CommandError
from wikitool.core.paths import SETTINGS_FILE
from wikitool.core.text import escape_unprintable, replace_surrogates
from wikitool.git.repository import Repository

# It differs from "git", so a commit signature is no approval.
SIGNATURE_NAMESPACE = "wikitool-approval"

_TRAILER_KEY = "Wikitool-Approval"
_TRAILER_PATTERN = re.compile(
    rf"\n{_TRAILER_KEY}: branch=(\S+) signature=([\w+/=]+) by=(.+)\n?\Z", re.ASCII
)
_ARMOR_TEMPLATE = "-----{} SSH SIGNATURE-----"
_SSHSIG_HEADER_BYTES = 10  # the magic string and the version
_FIDO_SIGNATURE_TYPES = (b"sk-", b"webauthn-sk-")
_USER_PRESENCE_FLAG = 0x01


class ApprovalStatement(NamedTuple):
    """The signed data. It cannot include the commit id, which depends on the signature."""

    branch: str
    base: str | None
    parents: Sequence[str]
    tree: str
    message: str  # ends with the publish trailer

    def encode(self) -> bytes:
        lines = [f"branch {self.branch}", f"base {self.base or 'none'}"]
        lines += [f"parent {parent}" for parent in self.parents]
        lines += [f"tree {self.tree}", "", self.message]
        return os.fsencode("\n".join(lines))


class SignedApproval(NamedTuple):
    """The fields of a `Wikitool-Approval` trailer."""

    branch: str
    signature: str  # base64 without armor, on one line
    signer: str
    message: str  # the commit message without this trailer


def find_signing_key(repo: Repository, key_option: str | None) -> Path:
    """Return the path of a private key, or of a public key that an ssh agent can sign for."""
    if key_option:
        key = Path(key_option).expanduser().absolute()
    elif repo.config.get("wikitool.signingkey"):
        key = repo.get_config_path("wikitool.signingKey")
    else:
        raise CommandError(
            'this wiki has approval = "signed", and no key is named to sign with',
            "Add `--key FILE`, or run `git config --global wikitool.signingKey FILE` once.",
        )
    if not key.is_file():
        raise CommandError(
            f"there is no key at {escape_unprintable(str(key))}",
            "Name the file of your ssh key; for a key in an ssh agent, its .pub file.",
        )
    return key


def sign_commit_message(statement: ApprovalStatement, key: Path, signers: Sequence[str]) -> str:
    """Return `statement.message` with an approval trailer that is signed with `key`."""
    # git would re-encode a message that is not UTF-8, which invalidates the signature.
    message = replace_surrogates(statement.message)
    statement = statement._replace(message=message)
    with TemporaryDirectory() as directory:
        signature = _sign_statement(Path(directory), statement, key)
        result = _run_ssh_keygen(
            "find-principals", *_write_verification_files(Path(directory), signature, signers)
        )
    key_name = escape_unprintable(str(key))
    if _lacks_user_presence(signature):
        raise CommandError(
            f"the hardware key {key_name} signed without a touch; nothing was published",
            "Use a key that was made without `-O no-touch-required`.",
        )
    signer = os.fsdecode(result.stdout).partition("\n")[0]
    approval = SignedApproval(statement.branch, signature, signer, message)
    if not (signer and verify_signature(approval, statement, signers)):
        raise CommandError(
            f"{key_name} is not among the signers in the published {SETTINGS_FILE}, "
            "or its entry there does not allow this; nothing was published",
            "Use a listed key, or have a listed signer approve the change that adds yours.",
        )
    return f"{message}\n{_TRAILER_KEY}: branch={statement.branch} signature={signature} by={signer}"


def parse_signed_approval(message: str) -> SignedApproval | None:
    match = _TRAILER_PATTERN.search(message)
    if not match or not match[3].isprintable():
        return None
    return SignedApproval(match[1], match[2], match[3], message[: match.start()])


def verify_signature(
    approval: SignedApproval, statement: ApprovalStatement, signers: Sequence[str]
) -> bool:
    """Return whether one of `signers` made `approval` for exactly this `statement`."""
    with TemporaryDirectory() as directory:
        file_options = _write_verification_files(Path(directory), approval.signature, signers)
        signer_options = ("-n", SIGNATURE_NAMESPACE, "-I", approval.signer)
        result = _run_ssh_keygen("verify", *file_options, *signer_options, stdin=statement.encode())
    return result.returncode == 0 and not _lacks_user_presence(approval.signature)


def _lacks_user_presence(signature: str) -> bool:
    """Return whether a FIDO key made `signature` without a touch, which ssh-keygen accepts.

    `signature` must be well formed. OpenSSH's PROTOCOL.sshsig and PROTOCOL.u2f give its layout.
    """
    envelope = base64.b64decode(signature)[_SSHSIG_HEADER_BYTES:]
    envelope_fields, _ = _unpack_strings(envelope, count=5)
    (signature_type, _), fido_fields = _unpack_strings(envelope_fields[-1], count=2)
    is_fido = signature_type.startswith(_FIDO_SIGNATURE_TYPES)
    return is_fido and not fido_fields[0] & _USER_PRESENCE_FLAG


def _unpack_strings(data: bytes, count: int) -> tuple[list[bytes], bytes]:
    """Return the first `count` length-prefixed strings of `data`, and the remaining bytes."""
    strings = []
    for _ in range(count):
        end = 4 + int.from_bytes(data[:4])
        strings.append(data[4:end])
        data = data[end:]
    return strings, data


def _sign_statement(directory: Path, statement: ApprovalStatement, key: Path) -> str:
    file = directory / "statement"
    file.write_bytes(statement.encode())
    # ssh-keygen asks for a passphrase only if its stdin is the terminal, so it signs a file.
    result = _run_ssh_keygen(
        "sign", "-q", "-n", SIGNATURE_NAMESPACE, "-f", str(key), str(file), stdin=None
    )
    if result.returncode:
        raise CommandError(
            f"ssh-keygen could not sign with {escape_unprintable(str(key))}",
            "Nothing was published. Check the key and its passphrase, then try again.",
        )
    _, *lines, _ = file.with_suffix(".sig").read_text().splitlines()
    return "".join(lines)


def _write_verification_files(
    directory: Path, signature: str, signers: Sequence[str]
) -> tuple[str, ...]:
    """Write `signature` and `signers` to `directory`, and return ssh-keygen's options for them."""
    armored = [_ARMOR_TEMPLATE.format("BEGIN"), signature, _ARMOR_TEMPLATE.format("END")]
    for name, lines in (("signature", armored), ("signers", signers)):
        (directory / name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return "-s", str(directory / "signature"), "-f", str(directory / "signers")


def _run_ssh_keygen(
    operation: str, *args: str, stdin: bytes | None = b""
) -> subprocess.CompletedProcess[bytes]:
    # A hardware key prompts for a touch on stderr, so signing must not capture it.
    stderr = None if operation == "sign" else subprocess.PIPE
    command = ["ssh-keygen", "-Y", operation, *args]
    try:
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, stderr=stderr)
    except FileNotFoundError:
        raise CommandError(
            "ssh-keygen is not installed, and signed approvals need it",
            "Install OpenSSH 8.9 or later.",
        ) from None
