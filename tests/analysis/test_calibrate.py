"""`calibrate`: limits proposed from finished runs and from git history."""


def test_budget_is_proposed_from_four_runs_and_written_with_approval(published):
    settings = "# Why 25.\r\n[budget]\r\ncalls = 25 # a guess\r\nmode = 'observe'\r\n"
    for calls in (24, 26, 29, 30):
        if calls == 24:
            published.write_settings(settings)
            published.approve_publish()
            (published.root / ".wikitool/ledger.sqlite").unlink()
        assert published.run_json("calibrate", run="asking")["proposals"][0]["proposed"] is None
        for number in range(calls - 1):
            published.run_ok("write", f"n/{calls}-{number}", stdin="New.", run=f"ingest-{calls}")
        published.run_ok("publish", run=f"ingest-{calls}")
    for number in range(40):
        published.run("read", "index", f"p/{number % 2}", run="stalled")
    published.write_files({"late.md": "x"})
    published.run_ok("publish", run="stalled")
    assert published.run_json("calibrate", run="asking")["proposals"][0] == {
        "setting": "budget.calls",
        "samples": 4,
        "needed": 4,
        "distribution": {"p50": 26, "p90": 30, "p95": 30, "max": 30},
        "current": 25,
        "current_trips": 3,
        "proposed": 60,
        "proposed_trips": 0,
        "headroom": 2.0,
    }
    published.run("calibrate", "--write", run="asking").assert_exit_code(43, "only a person")
    for _ in range(3):
        published.run_in_terminal("--override-budget", "too tight", "--run", "stalled")
    published.run_in_terminal("calibrate", "--write").assert_exit_code(
        0, "too few ordinary commits", "budget is too low"
    )
    assert published.read_file("wikitool.toml") == settings.replace("= 25", "= 60")


def test_size_limits_come_from_history_and_ignore_an_outlier(published):
    for number in range(24):
        published.edit_pages(range(20 if number else 60))
        published.commit_all()
    proposals = {
        proposal["setting"]: proposal for proposal in published.run_json("calibrate")["proposals"]
    }
    pages = proposals["mass_update.pages"]
    assert (
        pages["samples"],
        pages["current_trips"],
        pages["proposed"],
        pages["proposed_trips"],
    ) == (24, 1, 40, 1)
    assert proposals["mass_update.deleted"]["proposed"] == 2
