import pytest
import tomli_w


@pytest.fixture
def publish_job(published):
    """Return a function that publishes the job `nightly`, and returns the wiki."""
    published.allow_remotes({"url": published.remote, "proposals": True})
    events = published.root.parent / "events.jsonl"
    events.touch()

    def publish(command, **limits):
        job = {"command": command, **limits}
        settings = {"jobs": {"nightly": job}, "notify": {"command": f"cat >> {events}"}}
        published.write_settings(tomli_w.dumps(settings))
        published.commit_all()
        published.run_git("push", "-q", "origin", "main")
        return published

    return publish
