"""The agents that are programs: any command, and Claude Code. The prompt is standard input.

Each answer is given in an empty folder, so that a program with tools does not come across the tasks' answers.
"""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from memtoll.harness.ownwork.agents.gateway import CallFailed
from memtoll.harness.ownwork.settings import Agent
from memtoll.harness.study.plan.kind import Job
from memtoll.harness.wrap import run_wrapped
from memtoll.proxy.common.secrets import environment_secrets

CLAUDE_PRESET = "claude-code"
_ISOLATION = (
    *("--tools", ""),
    *("--setting-sources", ""),
    "--no-session-persistence",
    "--strict-mcp-config",
    "--disable-slash-commands",
)
_CLAUDE_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}
_QUOTED_CHARACTERS = 300


@dataclass(frozen=True)
class Program:
    settings: Agent
    model: str
    study_folder: Path

    @property
    def is_claude(self) -> bool:
        return self.settings.kind == "claude"

    def files(self) -> dict[str, Path]:
        """The words of the command that name a file, from the study's folder."""
        paths = {word: self.study_folder / os.path.expanduser(word) for word in self.settings.command}
        return {word: path for word, path in paths.items() if os.path.isfile(path)}

    def command(self) -> list[str]:
        files = self.files()
        words = [str(files.get(word, word.replace("{model}", self.model))) for word in self.settings.command]
        if not self.is_claude:
            return words
        return [*(words or ["claude"]), "-p", "--output-format", "json", "--model", self.model, *_ISOLATION]

    def answer(self, prompt: str, task: str, job: Job, api_key: str) -> str:
        own = _CLAUDE_ENVIRONMENT if self.is_claude else {"OPENAI_API_KEY": api_key}
        with tempfile.TemporaryDirectory(prefix="memtoll-") as scratch:
            empty, question, answer, log = (Path(scratch, name) for name in ("work", "in", "out", "log"))
            empty.mkdir()
            question.write_text(prompt, encoding="utf-8")
            ended = run_wrapped(
                self.command(),
                job.proxy,
                cwd=empty,
                env={**own, "PWD": str(empty)},
                stdin=question,
                stdout=answer,
                log=log,
                tags={"task": task, "purpose": "task"},
                timeout=self.settings.timeout,
                stop=job.stop,
            )
            output, stderr = (path.read_text("utf-8", errors="replace").strip() for path in (answer, log))
        output = environment_secrets(api_key).scrub_text(output)  # it may go on to a judge, or into a memory
        if ended.timed_out:
            message = (
                f"The agent gave no answer in {self.settings.timeout:g} seconds. Raise [agent] `timeout`."
            )
            raise CallFailed(message, this_task_only=True)
        if self.is_claude and output:
            output = _claude_result(output)
        if ended.exit_status or ended.stopped:
            said = f": {stderr[-_QUOTED_CHARACTERS:]}" if stderr else "."
            raise CallFailed(f"The agent exited with status {ended.exit_status}{said}")
        return output


def _claude_result(output: str) -> str:
    try:
        printed = json.loads(output)
        failed, result = printed["is_error"], str(printed.get("result") or "")
    except (ValueError, KeyError, TypeError) as error:
        raise CallFailed("Claude Code did not print its JSON result. Check [agent] `command`.") from error
    if failed:
        raise CallFailed(f"Claude Code failed: {result[:_QUOTED_CHARACTERS] or printed.get('subtype')}")
    return result
