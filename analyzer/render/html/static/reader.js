// What the reader shows of one task: its question, both replies, how the prompts differ, and the calls.

const NO_REPLY = {
  unrun: "The comparison stopped early, so this task was not needed.",
  missing: "This cell has no score for the task.",
};

function textNode(title, text, className = "") {
  return element("div", className, element("h3", "role", title), element("p", "quoted", text));
}

// A part is one cell's share of the task: its `label`, its `mark`, and its `side` if it has an episode.
function replyNode({ label, mark, side }) {
  const result = element("span", `result ${mark.state}`, `${mark.symbol} ${mark.name}`);
  const absent = side?.summary ? "No reply is on record." : NO_REPLY[mark.state];
  const reasons = (side?.reasons ?? []).map((reason) => element("p", "quoted", reason));
  return element(
    "section",
    `answer ${mark.state}`,
    element("h3", "", nameNode(label), result),
    side?.summary && element("p", "aside", side.summary),
    typeof side?.reply === "string" && element("p", "quoted said", side.reply || "(empty)"),
    typeof side?.reply !== "string" && absent && element("p", "aside", absent),
    reasons.length && element("div", "reasons", element("h4", "role", "Scorer’s reason"), ...reasons),
  );
}

function hunkNode(hunk, previous) {
  if (hunk.change === "skipped") return element("p", "hunk skipped", hunk.text);
  const tag = { added: "ins", removed: "del", same: "span" }[hunk.change];
  const isPart = hunk.before || hunk.after;
  const text = element("pre", "", hunk.before, element(tag, isPart ? "part" : "", hunk.text), hunk.after);
  const role = hunk.role === previous?.role ? "" : (ROLES[hunk.role] ?? hunk.role);
  const notes = [role, hunk.is_memory && "injected memory"].filter(Boolean).join(" · ");
  return element("div", `hunk ${hunk.change}`, notes && element("p", "role", notes), text);
}

function differenceNode([baseline, arm]) {
  const { calls, hunks } = arm.side.difference;
  const key = (sign, className, part, number) =>
    element("span", className, `${sign} only in `, nameNode(part.label), `, call ${number}`);
  return element(
    "section",
    "difference",
    element("h3", "", "What differs between the prompts"),
    hunks.length
      ? element("p", "key", key("−", "removed", baseline, calls[0]), key("+", "added", arm, calls[1]))
      : element("p", "aside", "Nothing: the task calls that both made have the same messages."),
    hunks.length && element("div", "hunks", ...hunks.map((hunk, place) => hunkNode(hunk, hunks[place - 1]))),
  );
}

function transcriptNode({ label, side }, turns, address) {
  const absent = side?.recorded
    ? "This file has no room for these calls. memtoll view has them."
    : "No recorded call is tagged with this task.";
  const calls = side?.calls?.length ? callNodes(side.calls, turns, address) : [element("p", "aside", absent)];
  return element("section", "side", element("h4", "", nameNode(label)), ...calls);
}

function taskNodes(task, parts, turns, address) {
  const { text, expected, is_from_prompt } = task?.question ?? {};
  const hasCalls = parts.some((part) => part.side?.recorded);
  return [
    text && textNode(is_from_prompt ? "Question, as the last user message" : "Question", text, "question"),
    typeof expected === "string" && textNode("Expected answer", expected, "expected"),
    element("div", "pair", ...parts.map(replyNode)),
    !task && element("p", "aside", "This file holds no texts of this task. memtoll view has all that were stored."),
    parts[1]?.side?.difference && differenceNode(parts),
    task && !hasCalls && element("p", "aside", "No call of this task is on record, so there are no prompts to compare."),
    hasCalls && element("h3", "", "Calls"),
    hasCalls && element("div", "pair", ...parts.map((part) => transcriptNode(part, turns, address))),
  ].filter(Boolean);
}
