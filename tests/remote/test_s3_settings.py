"""Credentials and settings are found where botocore finds them."""

import pytest
from support import refusal, run
from support.aws import Process, key_lines, signer, write_aws_file, write_model

SOURCE = "s3://owner/name/model.safetensors"
ENVIRONMENT = {"AWS_ACCESS_KEY_ID": "ENV", "AWS_SECRET_ACCESS_KEY": "secret-of-ENV"}
LAB = {"AWS_PROFILE": "lab"}
TOKEN = "Fwo+/=" * 2000


def signed(name, region="us-east-1", token=None):
    return name, region, token


# Each has the credentials file, the config file, the environment, and what must sign every request.
FOUND = {
    "nothing": ("", "", {}, None),
    "the environment first": ("[default]\n" + key_lines("A") + "aws_session_token = T", "", ENVIRONMENT, signed("ENV")),
    "the environment before a profile": ("[lab]\n" + key_lines("A"), "", {**ENVIRONMENT, **LAB}, signed("ENV")),
    "a token variable": ("", "", {**ENVIRONMENT, "AWS_SESSION_TOKEN": "T"}, signed("ENV", token="T")),
    "the old token variable": ("", "", {**ENVIRONMENT, "AWS_SECURITY_TOKEN": "T"}, signed("ENV", token="T")),
    "a lone token variable": ("[default]\n" + key_lines("A"), "", {"AWS_SESSION_TOKEN": "T"}, signed("A")),
    "an empty variable": ("[default]\n" + key_lines("A"), "", {"AWS_ACCESS_KEY_ID": ""}, signed("A")),
    "no token from the other file": (
        "[default]\n" + key_lines("A"),
        "[default]\n" + key_lines("B") + "aws_session_token = T",
        {},
        signed("A"),
    ),
    "the credentials file before a process": (
        "[default]\n" + key_lines("A"),
        "[default]\ncredential_process = PROCESS",
        {},
        signed("A"),
    ),
    "a process before the config": ("", "[default]\ncredential_process = PROCESS\n" + key_lines("B"), {}, signed("P")),
    "a process in the credentials file": ("[default]\ncredential_process = PROCESS", "", {}, signed("P")),
    "the config": ("[default]\naws_session_token = T", "[default]\n" + key_lines("B"), {}, signed("B")),
    "a profile inherits nothing": ("[default]\n" + key_lines("A") + "[lab]", "[default]\nregion = x", LAB, None),
    "a profile's kind": ("", "[profile lab]\n" + key_lines("A") + "[lab]\n" + key_lines("B"), LAB, signed("A")),
    "blanks in a title": ("", "[profile \t lab ]  # mine\n" + key_lines("A"), LAB, signed("A")),
    "a quoted name": ("", "[profile 'é lab']\n" + key_lines("A"), {"AWS_PROFILE": "é lab"}, signed("A")),
    "a name's case": ("[lab]\n" + key_lines("A") + "[Lab]\n" + key_lines("B"), "", LAB, signed("A")),
    "the old profile variable": ("[lab]\n" + key_lines("A"), "", {"AWS_DEFAULT_PROFILE": "lab"}, signed("A")),
    "both profile variables": (
        "[lab]\n" + key_lines("A") + "[old]\n" + key_lines("B"),
        "",
        {**LAB, "AWS_DEFAULT_PROFILE": "old"},
        signed("A"),
    ),
    "two defaults": ("", "[default]\naws_session_token = T\n[profile default]\n" + key_lines("B"), {}, signed("B")),
    "indented keys": ("[default]\n" + key_lines("A", "  ") + "  region = r", "", {}, signed("A", "r")),
    "nested keys": (
        "",
        "[default]\n" + key_lines("A") + "region = r\ns3 =\n  region = x\n\n  # why\n" + key_lines("B", "\t"),
        {},
        signed("A", "r"),
    ),
    "keys after nested ones": ("", "[default]\n  s3 =\n    region = x\n" + key_lines("A", "  "), {}, signed("A")),
    "comments": ("# caf\udce9\n[default]\n  ; region = x\n" + key_lines("A"), "", {}, signed("A")),
    "CRLF": (("\ufeff[default]\n" + key_lines("A")).replace("\n", "\r\n"), "", {}, signed("A")),
    "capitals and colons": ("[default]\nAWS_ACCESS_KEY_ID: A\nAWS_SECRET_ACCESS_KEY=s", "", {}, signed("A")),
    "a long token": (f"[default]\n{key_lines('A')}aws_session_token = {TOKEN}", "", {}, signed("A", token=TOKEN)),
    "a region variable": ("", "[default]\nregion = x", {**ENVIRONMENT, "AWS_DEFAULT_REGION": "r"}, signed("ENV", "r")),
    "both region variables": (
        "",
        "",
        {**ENVIRONMENT, "AWS_REGION": "r", "AWS_DEFAULT_REGION": "x"},
        signed("ENV", "r"),
    ),
    "no config at all": ("[default]\n" + key_lines("A"), "junk", {"AWS_CONFIG_FILE": "/dev/null"}, signed("A")),
}

# Each has the two files, the environment, and words of the message.
REFUSED = {
    "half a key in the environment": ("[default]\n" + key_lines("A"), "", {"AWS_ACCESS_KEY_ID": "E"}, "is not"),
    "half a key in each file": (
        "[default]\naws_access_key_id = A",
        "[default]\naws_secret_access_key = secret-of-A",
        {},
        "no aws_secret_access_key",
    ),
    "an absent profile": ("[profile lab]\n" + key_lines("A"), "", LAB, "has no [lab]"),
    "a role": ("[default]\n" + key_lines("A"), "[default]\nrole_arn = arn", {}, "export-credentials"),
    "single sign-on": ("", "[default]\nsso_session = work", {}, "export-credentials"),
    "a comment after a secret": ("[default]\n" + key_lines("A")[:-1] + " # old", "", {}, "comment"),
    "quotes": ("[default]\n" + key_lines("'A'"), "", {}, "quotes"),
    "a comment after a region": ("", "[default]\nregion = r # near", {}, "comment"),
    "a stray indent": ("[default]\nregion = r\n" + key_lines("A", " "), "", {}, "the region must be"),
    "a CR in a variable": ("", "", {**ENVIRONMENT, "AWS_ACCESS_KEY_ID": "ENV\r"}, "control character"),
    "no section": (key_lines("A"), "", {}, "credentials: line 1 "),
    "an open title": ("[default]\n[lab\n" + key_lines("A"), "", {}, "credentials: line 2 "),
    "a bare secret": ("[default]\n\nsecret-of-A", "", {}, "credentials: line 3 "),
    "a process that fails": (
        "",
        "[default]\ncredential_process = sh -c 'echo secret-of-P >&2; exit 3'",
        {},
        "status 3",
    ),
    "a process that is absent": ("", "[default]\ncredential_process = /absent secret-of-P", {}, "cannot start"),
    "a process with no JSON": ("", "[default]\ncredential_process = echo secret-of-P", {}, "must print JSON"),
    "a process without end": ("", "[default]\ncredential_process = yes secret-of-P", {}, "over the limit"),
    "an open quote": ("", "[default]\ncredential_process = echo 'secret-of-P", {}, "quote"),
}


@pytest.fixture
def settle(served, tmp_path, monkeypatch):
    write_model(served / "model.safetensors")
    process = Process(tmp_path)
    process.give("P")

    def settle(credentials, config, variables):
        for name, text in ("credentials", credentials), ("config", config):
            write_aws_file(name, text.replace("PROCESS", process.command).encode(errors="surrogateescape"))
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return settle


@pytest.mark.parametrize("name", FOUND)
def test_found(name, settle, store):
    *settings, expected = FOUND[name]
    settle(*settings)
    run("ls", SOURCE)
    assert {signer(headers) for _, headers in store.log} == {expected}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_before_any_request(name, settle, store):
    *settings, expected = REFUSED[name]
    settle(*settings)
    message = refusal(SOURCE)
    assert expected in message and "secret-of" not in message
    assert store.log == []


def test_an_endpoint_with_a_password_is_not_shown(settle, store):
    settle("", "", {"AWS_ENDPOINT_URL": store.url.replace("//", "//me:secret-of-me@")})
    message = refusal(SOURCE)
    assert "AWS_ENDPOINT_URL" in message and "secret-of" not in message


def test_a_process_gets_its_words_unexpanded(settle, store):
    text = '{"Version": 1, "AccessKeyId": "P", "SecretAccessKey": "s", "SessionToken": "%s|%s"}'
    settle("", f"[default]\ncredential_process = printf '{text}'\n  $HOME&~;* a\\ \"b\"", {})
    run("ls", SOURCE)
    assert signer(store.log[0][1]) == signed("P", token="$HOME&~;*|a b")
