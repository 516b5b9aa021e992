"""Drivers that run each real agent CLI against a mock model, configured as the manual says."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import tomli_w

from mock_model import END_TURN, MockModel, SubAgentScript, ToolCall
from support import PROJECT
from wikitool.agents.codex import compute_trust_hash, get_trust_key
from wikitool.agents.settings import find_wikitool_handlers

INSTALLATION_DIRECTORIES = [str(directory) for directory in (PROJECT, sys.prefix, sys.base_prefix)]
CREDENTIAL_HELPER_PARAMETER = "'credential.helper=store'"


class AgentDriver:
    """Base class of the drivers, one for each agent CLI.

    `trust_wiki` and `configure_sandbox_exception` perform the user's manual setup steps.
    """

    supports_abort = True
    job_command = None  # a shell command that replaces the driver's own

    def __init__(self, wiki):
        self.wiki = wiki
        self.home = Path(wiki.env["HOME"])
        self.env = {}
        self.arguments = []

    def install_hooks(self):
        self.wiki.run_ok("hooks", "install", self.name)
        self.trust_wiki()

    def trust_wiki(self):
        pass

    def enable_sandbox(self):
        pass

    def configure_sandbox_exception(self):
        pass

    def check_hooks(self):
        return self.wiki.run("hooks", "check", self.name, env=self.env)

    def run_script(self, script, directory="."):
        model = MockModel(script, self.build_shell_call)
        self.run_agent(model, directory)
        return model

    def run_agent(self, model, directory, *extra_arguments):
        command, env = self.configure_model(model.url)
        words = command.split()
        if self.job_command:
            words = ["sh", "-c", f'{self.job_command} "$@"', "sh"]
        result = subprocess.run(
            [*words, *self.arguments, *extra_arguments],
            cwd=self.wiki.root / directory,
            env=self.wiki.env | self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert model.requests, result.stdout + result.stderr

    def get_longest_run(self):
        return max(self.wiki.run_json("report")["runs"], key=lambda run: run["calls"])

    def merge_settings(self, path, settings):
        path.parent.mkdir(parents=True, exist_ok=True)
        text = path.read_text() if path.exists() else "{}"
        path.write_text(
            json.dumps(merge_recursively(json.loads(text[text.index("{") :]), settings))
        )


class ClaudeCode(AgentDriver):
    name = "claude-code"

    def build_shell_call(self, command):
        return ToolCall("Bash", {"command": command})

    def build_sub_agent_steps(self, script):
        task = {"description": "Help", "prompt": "Help", "run_in_background": False}
        return [ToolCall("Agent", task), *script, END_TURN]

    def build_edit_steps(self, path, old, new):
        change = {"file_path": path, "old_string": old, "new_string": new}
        return [ToolCall("Read", {"file_path": path}), ToolCall("Edit", change)]

    def configure_model(self, url):
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
        env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        options = "--model claude-sonnet-4-6 --permission-mode default"
        return f"claude -p Work {options} --allowedTools Bash,Edit", env

    def enable_sandbox(self):
        sandbox = {"enabled": True, "allowUnsandboxedCommands": False, "failIfUnavailable": True}
        self.merge_settings(self.home / ".claude/settings.json", {"sandbox": sandbox})

    def configure_sandbox_exception(self):
        exception = {"sandbox": {"excludedCommands": ["wikitool *"]}}
        self.merge_settings(self.wiki.root / ".claude/settings.local.json", exception)

    def disable_hooks(self):
        self.arguments = ["--setting-sources", "user"]

    def get_recordings_path(self):
        return self.home / ".claude/projects"


class Codex(AgentDriver):
    name = "codex"
    supports_abort = False

    def __init__(self, wiki):
        super().__init__(wiki)
        self.config = {"sandbox_mode": "workspace-write", "model": "gpt-6.2-sol"}
        wiki.write_files({self.home / ".profile": f"export PATH={wiki.env['PATH']}\n"})

    def build_shell_call(self, command):
        return ToolCall("exec_command", {"cmd": command})

    def build_edit_steps(self, path, old, new):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return [f"apply_patch <<'END'\n{patch}\nEND"]

    def configure_model(self, url):
        provider = {"name": "mock", "base_url": f"{url}/v1", "wire_api": "responses"}
        self.update_config(
            model_provider="mock", model_providers={"mock": provider | {"env_key": "KEY"}}
        )
        return "codex exec Work", {"KEY": "dummy"}

    def trust_wiki(self):
        hooks_file = self.wiki.root / ".codex/hooks.json"
        state = {
            get_trust_key(hooks_file, handler): {"trusted_hash": compute_trust_hash(handler)}
            for handler in find_wikitool_handlers(json.loads(hooks_file.read_text()))
        }
        projects = {str(self.wiki.root): {"trust_level": "trusted"}}
        self.update_config(projects=projects, hooks={"state": state})

    def configure_sandbox_exception(self):
        rule = 'prefix_rule(pattern=["wikitool"], decision="allow")\n'
        self.wiki.write_files({self.home / ".codex/rules/default.rules": rule})

    def disable_hooks(self):
        self.update_config(hooks={})

    def get_recordings_path(self):
        return self.home / ".codex/sessions"

    def update_config(self, **settings):
        self.config |= settings
        self.wiki.write_files({self.home / ".codex/config.toml": tomli_w.dumps(self.config)})


class GeminiCli(AgentDriver):
    name = "gemini-cli"
    additional_permissions = None

    def __init__(self, wiki):
        super().__init__(wiki)
        self.settings_path = self.home / ".gemini/settings.json"
        self.merge_settings(
            self.settings_path, {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        )
        self.merge_settings(self.settings_path, {"privacy": {"usageStatisticsEnabled": False}})

    def build_shell_call(self, command):
        arguments = {"command": command}
        if self.additional_permissions and command.startswith("wikitool"):
            arguments["additional_permissions"] = self.additional_permissions
        return ToolCall("run_shell_command", arguments)

    def build_sub_agent_steps(self, script):
        task = ToolCall("invoke_agent", {"agent_name": "generalist", "prompt": "Help"})
        return [task, *script, ToolCall("complete_task", {"result": {"response": "Done."}})]

    def build_edit_steps(self, path, old, new):
        change = {"file_path": path, "old_string": old, "new_string": new}
        return [ToolCall("replace", change | {"instruction": "Change it"})]

    def configure_model(self, url):
        env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}
        return "gemini -m gemini-2.5-pro --approval-mode yolo -p Work", env

    def resume_session(self, model):
        # A resumed session restarts its token count, so only a low threshold makes it compact.
        self.merge_settings(self.settings_path, {"model": {"compressionThreshold": 0.002}})
        self.run_agent(model, ".", "--resume", "latest")

    def trust_wiki(self):
        rule = {str(self.wiki.root): "TRUST_FOLDER"}
        self.merge_settings(self.home / ".gemini/trustedFolders.json", rule)

    def enable_sandbox(self):
        self.merge_settings(self.settings_path, {"security": {"toolSandboxing": True}})
        # The sandbox has a /tmp of its own, and these directories may be in the host's.
        self.merge_settings(
            self.settings_path, {"context": {"includeDirectories": INSTALLATION_DIRECTORIES[:2]}}
        )

    def configure_sandbox_exception(self):
        instructions = (
            "Run wikitool with additional_permissions for the network and for writing to .git."
        )
        self.wiki.write_files({self.home / ".gemini/GEMINI.md": instructions})
        self.additional_permissions = {
            "network": True,
            "fileSystem": {"write": [f"{self.wiki.root}/.git"]},
        }
        self.wiki.write_files(
            {self.home / ".gemini/.env": f'GIT_CONFIG_PARAMETERS="{CREDENTIAL_HELPER_PARAMETER}"\n'}
        )

    def disable_hooks(self):
        (self.home / ".gemini/trustedFolders.json").unlink()
        self.arguments = ["--skip-trust"]

    def get_recordings_path(self):
        (chats_directory,) = self.home.glob(".gemini/tmp/*/chats")
        return chats_directory


class CopilotCli(AgentDriver):
    name = "copilot-cli"
    supports_abort = False

    def build_shell_call(self, command):
        return ToolCall("bash", {"command": command, "description": "Work"})

    def build_sub_agent_steps(self, script):
        task = {"agent_type": "general-purpose", "name": "helper", "mode": "sync"}
        return [
            ToolCall("task", task | {"description": "Help", "prompt": "Help"}),
            *script,
            END_TURN,
        ]

    def build_edit_steps(self, path, old, new):
        return [ToolCall("edit", {"path": path, "old_str": old, "new_str": new})]

    def configure_model(self, url):
        env = {"COPILOT_OFFLINE": "true", "COPILOT_MODEL": "claude-sonnet-4-6"}
        provider = {"BASE_URL": url, "TYPE": "anthropic", "API_KEY": "dummy"}
        provider["MAX_PROMPT_TOKENS"] = "200000"
        env |= {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
        # It unpacks itself into its cache, which the tests share to save time.
        env["XDG_CACHE_HOME"] = os.path.join(self.home.parents[1], "cache")
        return "copilot -p Work --allow-all-tools", env

    def trust_wiki(self):
        self.merge_settings(
            self.home / ".copilot/config.json", {"trustedFolders": [str(self.wiki.root)]}
        )

    def enable_sandbox(self):
        # The host's loopback is reachable only through the proxy that `allowedHosts` enables.
        policy = {"network": {"allowedHosts": ["127.0.0.1"]}}
        sandbox = {"enabled": True, "allowBypass": False, "userPolicy": policy}
        self.merge_settings(self.home / ".copilot/settings.json", {"sandbox": sandbox})

    def configure_sandbox_exception(self):
        policy = {
            "filesystem": {
                "readonlyPaths": [*INSTALLATION_DIRECTORIES, f"{self.home}/.git-credentials"]
            }
        }
        self.merge_settings(
            self.home / ".copilot/settings.json", {"sandbox": {"userPolicy": policy}}
        )
        self.wiki.run_git("config", "user.name", "Test")
        self.wiki.run_git("config", "user.email", "test@example.invalid")
        self.env["GIT_CONFIG_PARAMETERS"] = CREDENTIAL_HELPER_PARAMETER

    def disable_hooks(self):
        (self.home / ".copilot/config.json").unlink()

    def get_recordings_path(self):
        (events,) = self.home.glob(".copilot/session-state/*/events.jsonl")
        return events


class Opencode(AgentDriver):
    name = "opencode"
    export_command = "opencode export"

    def __init__(self, wiki):
        super().__init__(wiki)
        self.env = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        self.env["npm_config_offline"] = "true"

    def build_shell_call(self, command):
        return ToolCall("bash", {"command": command})

    def build_sub_agent_steps(self, script):
        task = {"subagent_type": "general", "description": "Help", "prompt": "Help"}
        return [ToolCall("task", task), *script, END_TURN]

    def build_edit_steps(self, path, old, new):
        return [ToolCall("edit", {"filePath": path, "oldString": old, "newString": new})]

    def configure_model(self, url):
        provider = {"npm": "@ai-sdk/anthropic"}
        provider["options"] = {"baseURL": f"{url}/v1", "apiKey": "dummy"}
        provider["models"] = {"model": {"limit": {"context": 200_000, "output": 20_000}}}
        settings = {"model": "mock/model", "provider": {"mock": provider}}
        self.merge_settings(self.home / ".config/opencode/opencode.json", settings)
        return "opencode run Work", {}

    def disable_hooks(self):
        self.arguments = ["--pure"]

    def get_recordings_path(self):
        export_path = self.home / "export.json"
        command = [*self.export_command.split(), self.get_longest_run()["run"]]
        with export_path.open("w") as output:
            env = self.wiki.env | self.env
            subprocess.run(command, cwd=self.wiki.root, env=env, stdout=output, check=True)
        return export_path


class Opencode2(Opencode):
    """Its package also installs the executable `opencode2`, beside its own `opencode`."""

    export_command = "opencode session export --standalone"

    def __init__(self, wiki):
        super().__init__(wiki)
        self.arguments = ["--standalone"]  # otherwise it leaves a background service running
        bin_directory = Path(shutil.which("opencode2")).parent
        self.env["PATH"] = f"{bin_directory}:{wiki.env['PATH']}"

    def build_shell_call(self, command):
        return ToolCall("shell", {"command": command})

    def build_sub_agent_steps(self, script):
        task = {"agent": "general", "description": "Help", "prompt": "Help"}
        # From 2.8 on, a sub-agent always runs concurrently with its parent.
        return [
            ToolCall("subagent", task),
            SubAgentScript("You are a subagent spawned", list(script)),
        ]

    def build_edit_steps(self, path, old, new):
        return [ToolCall("edit", {"path": path, "oldString": old, "newString": new})]

    def stop_service(self):
        subprocess.run(["opencode", "service", "stop"], env=self.wiki.env | self.env, check=True)

    def disable_hooks(self):
        self.merge_settings(self.wiki.root / "opencode.json", {"plugins": ["-wikitool"]})


class Hermes(AgentDriver):
    name = "hermes"
    supports_abort = False

    def __init__(self, wiki):
        super().__init__(wiki)
        self.config_path = self.home / ".hermes/config.yaml"  # JSON is valid YAML

    def build_shell_call(self, command):
        return ToolCall("terminal", {"command": command})

    def build_sub_agent_steps(self, script):
        return [ToolCall("delegate_task", {"goal": "Help"}), *script, END_TURN]

    def build_edit_steps(self, path, old, new):
        change = {"path": path, "old_string": old, "new_string": new}
        return [ToolCall("patch", {"mode": "replace", **change})]

    def configure_model(self, url):
        model = {"default": "claude-sonnet-4-6", "provider": "custom", "api_key": "dummy"}
        model |= {"base_url": url, "api_mode": "anthropic_messages", "context_length": 200_000}
        settings = {"model": model, "compression": {"protect_last_n": 2, "protect_first_n": 0}}
        settings["security"] = {"tirith_enabled": False, "allow_lazy_installs": False}
        self.merge_settings(self.config_path, settings)
        self.wiki.write_files({self.home / ".profile": f"export PATH={self.wiki.env['PATH']}\n"})
        return "hermes -z Work", {}

    def trust_wiki(self):
        self.merge_settings(self.config_path, {"plugins": {"enabled": ["wikitool"]}})
        self.env["HERMES_ENABLE_PROJECT_PLUGINS"] = "1"

    def disable_hooks(self):
        self.env.clear()

    def get_recordings_path(self):
        export_path = self.home / "export.jsonl"
        subprocess.run(["hermes", "sessions", "export", export_path], env=self.wiki.env, check=True)
        return export_path


def merge_recursively(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merge_recursively(old.get(key), value) for key, value in new.items()}


AGENT_DRIVERS = {
    driver.name: driver for driver in (ClaudeCode, Codex, GeminiCli, CopilotCli, Hermes, Opencode)
}
AGENT_DRIVERS["opencode-2"] = Opencode2
