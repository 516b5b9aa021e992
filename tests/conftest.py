import shutil

import pytest

from support import Wiki, build_clean_environment


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the fault suite at full length")
    parser.addoption(
        "--update-golden", action="store_true", help="rewrite the files in tests/golden/expected"
    )


@pytest.fixture
def long(request):
    return request.config.getoption("--long")


@pytest.fixture
def empty_directory(tmp_path):
    """An empty directory with its own HOME."""
    return create_empty_directory(tmp_path)


@pytest.fixture
def wiki(empty_directory, template_directory):
    """A new wiki with no remote."""
    shutil.copytree(template_directory / "new", empty_directory.root, dirs_exist_ok=True)
    return empty_directory


@pytest.fixture
def published(wiki, template_directory):
    """A wiki of 60 pages, p/0.md to p/59.md, on an allowed remote."""
    shutil.rmtree(wiki.root)
    shutil.copytree(template_directory / "wiki", wiki.root)
    shutil.copytree(template_directory / "remote.git", wiki.remote)
    wiki.run_git("remote", "set-url", "origin", wiki.remote)
    wiki.run_git("update-index", "--refresh")
    wiki.allow_remotes(wiki.remote)
    return wiki


@pytest.fixture(scope="session")
def template_directory(tmp_path_factory):
    """Build the wikis above once with the real commands, to be copied for each test."""
    template_directory = tmp_path_factory.mktemp("samples")
    wiki = create_empty_directory(template_directory)
    wiki.run_ok("init")
    shutil.copytree(wiki.root, template_directory / "new")
    wiki.write_files({f"p/{n}.md": wiki.build_page(n) for n in range(60)})
    wiki.connect_remote()
    wiki.approve_publish()
    return template_directory


def create_empty_directory(parent):
    (parent / "wiki").mkdir()
    return Wiki(parent / "wiki", build_clean_environment(parent))
