"""`doctor`, from an empty directory to a scheduled job."""

import subprocess

from support import serve_http_remote


def list_missing_checks(wiki):
    return {row["check"] for row in wiki.run_json("doctor")["checks"] if row["status"] == "missing"}


def install_fake_claude(wiki):
    directory = wiki.root.parent / "bin 100%"
    wiki.write_script(directory / "claude", 'echo "2.1.361 (Claude Code)"')
    wiki.env["PATH"] = f"{directory}:{wiki.env['PATH']}"


def test_doctor_names_each_missing_step_until_ready(empty_directory):
    wiki = empty_directory
    install_fake_claude(wiki)
    wiki.run_ok("init", "--job", "claude-code")
    assert list_missing_checks(wiki) == {"allowlist", "publish", "jobs"}
    wiki.connect_remote()
    assert list_missing_checks(wiki) == {"publish", "jobs"}
    assert wiki.get_remote_tip() == ""
    wiki.approve_publish()
    (cron_line,) = wiki.run("doctor", "--json").assert_exit_code(0).json["cron"]
    command = cron_line.removeprefix("0 3 * * * ").replace("\\%", "%")
    cron_environment = {"HOME": wiki.env["HOME"], "PATH": "/usr/bin:/bin"}
    command = command.replace("wikitool run nightly", "wikitool doctor")
    assert subprocess.run(command, shell=True, env=cron_environment).returncode == 0


def test_doctor_reports_unusable_commands_and_unpublished_settings(published):
    install_fake_claude(published)
    published.write_settings(
        '[notify]\ncommand = "./no-such-script"\n[jobs.nightly]\ncommand = "claude -p Work"\n'
    )
    assert list_missing_checks(published) == {"publish", "hooks", "jobs", "agent", "notifications"}


def test_doctor_reports_missing_credentials(published):
    with serve_http_remote(published) as port:
        url = f"http://127.0.0.1:{port}/remote.git"
        published.run_git("remote", "set-url", "origin", url)
        published.allow_remotes(url)
        assert "credentials" in list_missing_checks(published)


def test_doctor_reports_a_remote_that_allows_only_fetches(published):
    published.run_git("config", "remote.origin.receivepack", "false")
    published.run("doctor").assert_exit_code(1, "does not accept a push")
