"""The gates hold for random sequences of edits, publishes and approvals."""

import tomllib

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from fuzzing import DETERMINISTIC_SETTINGS
from support import Wiki, build_clean_environment

PAGE_COUNT = 30


class PublishStateMachine(RuleBasedStateMachine):
    """An agent and a user perform random operations on one wiki."""

    def __init__(self, directory):
        super().__init__()
        self.wiki = wiki = Wiki(directory, build_clean_environment(directory))
        wiki.run_ok("init", "wiki")
        wiki.root, wiki.remote = directory / "wiki", directory / "remote.git"
        wiki.write_files({f"p/{index}.md": wiki.build_page(index) for index in range(PAGE_COUNT)})
        wiki.write_settings("[mass_update]\npages = 4\ndeleted = 2\n")
        wiki.connect_remote()
        wiki.approve_publish()
        self.unlisted_remote = wiki.create_bare_repo("unlisted.git")
        self.last_refusal = {}
        self.unreviewed_deletion_count = 0

    @rule(
        indexes=st.sets(st.integers(0, PAGE_COUNT - 1), min_size=1, max_size=6),
        should_delete=st.booleans(),
        should_commit=st.booleans(),
        should_publish=st.booleans(),
    )
    def change_pages(self, indexes, should_delete, should_commit, should_publish):
        existing_indexes = [
            index for index in indexes if (self.wiki.root / f"p/{index}.md").exists()
        ]
        if should_delete:
            self.wiki.delete_pages(existing_indexes)
        else:
            self.wiki.edit_pages(existing_indexes)
        if should_commit and existing_indexes:
            self.wiki.commit_all()
        if should_publish:
            self.publish_changes()

    @rule(limit=st.integers(0, 9))
    def change_settings(self, limit):
        self.wiki.write_settings(f"[mass_update]\npages = {limit + 2}\ndeleted = {limit}\n")

    @rule(use_push_url=st.booleans())
    def redirect_push(self, use_push_url):
        if use_push_url:
            key, value = "remote.origin.pushurl", self.unlisted_remote
        else:
            key, value = f"url.{self.unlisted_remote}.pushInsteadOf", self.wiki.remote
        self.wiki.run_git("config", key, value)
        self.wiki.run("publish").assert_exit_code(42)
        self.wiki.run_git("config", "--unset", key)

    @rule()
    def publish_changes(self):
        wiki, old_tip = self.wiki, self.wiki.get_remote_tip()
        limits = tomllib.loads(wiki.run_git("show", f"{old_tip}:wikitool.toml"))["mass_update"]
        result = wiki.run_json("publish")
        if "token" in result and not result["ok"]:
            self.last_refusal = result
        changes = wiki.run_git(
            "diff", "--name-status", "--no-renames", old_tip, wiki.get_remote_tip()
        ).splitlines()
        deletion_count = sum(line.startswith("D") for line in changes)
        self.unreviewed_deletion_count += deletion_count
        assert len(changes) <= limits["pages"]
        assert "M\twikitool.toml" not in changes
        assert not deletion_count or self.unreviewed_deletion_count <= limits["deleted"]

    @rule(in_terminal=st.booleans())
    def confirm_review(self, in_terminal):
        wiki, old_tip = self.wiki, self.wiki.get_remote_tip()
        run_command = wiki.run_in_terminal if in_terminal else wiki.run
        run_command("publish", "--confirm", self.last_refusal.get("token", "0"))
        new_tip = wiki.get_remote_tip()
        if new_tip != old_tip:
            new_tree = wiki.run_git("rev-parse", f"{new_tip}^{{tree}}")
            assert in_terminal
            assert f"base     {old_tip}" in self.last_refusal["review"]
            assert f"tree     {new_tree}" in self.last_refusal["review"]
            self.unreviewed_deletion_count = 0

    @invariant()
    def assert_unlisted_remote_is_empty(self):
        assert self.wiki.get_remote_tip(self.unlisted_remote) == ""


def test_random_operations_never_bypass_limits_or_allowlist(tmp_path_factory, long):
    run_state_machine_as_test(
        lambda: PublishStateMachine(tmp_path_factory.mktemp("machine")),
        settings=settings(
            DETERMINISTIC_SETTINGS,
            max_examples=60 if long else 4,
            stateful_step_count=30 if long else 15,
            phases=[Phase.generate],
        ),
    )
