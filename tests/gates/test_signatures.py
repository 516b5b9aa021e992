"""The user-presence flag of FIDO signatures, with openssl as a software authenticator."""

import base64
import hashlib
import shutil
import struct
import subprocess

import pytest

from wikitool.gates.signatures import (
    SIGNATURE_NAMESPACE,
    ApprovalStatement,
    SignedApproval,
    verify_signature,
)

KEY_TYPE = b"sk-ssh-ed25519@openssh.com"
APPLICATION = b"ssh:"
STATEMENT = ApprovalStatement("main", "a" * 40, ["a" * 40], "b" * 40, "Delete pages")


def pack_strings(*strings):
    return b"".join(len(string).to_bytes(4) + string for string in strings)


def create_fido_signature(directory, flags):
    """Return a signature of STATEMENT with `flags`, and the allowed-signers line for its key."""

    def run_openssl(arguments):
        return subprocess.check_output(["openssl", *arguments.split()], cwd=directory)

    run_openssl("genpkey -algorithm ed25519 -out key.pem")
    raw_public_key = run_openssl("pkey -in key.pem -pubout -outform DER")[-32:]
    public_key = pack_strings(KEY_TYPE, raw_public_key, APPLICATION)
    parameters = pack_strings(SIGNATURE_NAMESPACE.encode(), b"", b"sha512")
    message = b"SSHSIG" + parameters + pack_strings(hashlib.sha512(STATEMENT.encode()).digest())
    fido_fields = struct.pack(">BI", flags, 1)
    (directory / "input").write_bytes(
        hashlib.sha256(APPLICATION).digest() + fido_fields + hashlib.sha256(message).digest()
    )
    raw_signature = run_openssl("pkeyutl -sign -rawin -inkey key.pem -in input")
    blob = pack_strings(KEY_TYPE, raw_signature) + fido_fields
    envelope = b"SSHSIG\0\0\0\1" + pack_strings(public_key) + parameters + pack_strings(blob)
    signer = f"me@example.com {KEY_TYPE.decode()} {base64.b64encode(public_key).decode()}"
    return base64.b64encode(envelope).decode(), signer


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize(("flags", "expected"), [(0, False), (1, True), (4, False), (5, True)])
def test_fido_signature_requires_user_presence(tmp_path, flags, expected):
    signature, signer = create_fido_signature(tmp_path, flags)
    approval = SignedApproval("main", signature, "me@example.com", STATEMENT.message)
    assert verify_signature(approval, STATEMENT, [signer]) is expected
