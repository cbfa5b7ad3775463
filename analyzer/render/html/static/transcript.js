// Calls and their messages, from the records in pairs.py.

const ROLES = { tools: "tool definitions", tool: "tool result", removed: "memory that was taken out" };

function turnNode({ role, pieces }, { isReply = false, folds = true } = {}) {
  const text = element("pre", "", ...pieces.map((p) => (p.injected ? element("mark", "", p.text) : p.text)));
  const name = isReply ? "reply" : (ROLES[role] ?? role);
  // Set-up text is folded away unless it holds memory, so that two conversations start level.
  if (["system", "tools"].includes(role) && !pieces.some((piece) => piece.injected)) {
    const node = element("details", "turn", element("summary", "role", name), text);
    node.open = !folds && role === "system";
    return node;
  }
  const kind = isReply ? "reply" : role === "removed" ? "taken-out" : "";
  return element("div", `turn ${kind}`, element("p", "role", name), text);
}

function messageNodes(call, turns, folds = true) {
  return [
    call.carried && element("p", "aside", call.carried),
    ...call.prompt.map((place) => turnNode(turns[place], { folds })),
    call.removed !== null && turnNode(turns[call.removed]),
    call.reply !== null && turnNode(turns[call.reply], { isReply: true }),
    call.failure && element("p", "failure", call.failure),
  ].filter(Boolean);
}

// `address` gives a call's own page, where there is one.
function callNodes(calls, turns, address) {
  return calls.flatMap((call, index) => {
    const title = element("b", "", `Call ${call.number}, `, nameNode(call.purpose));
    const summary = element("summary", "", title, " ", element("span", "", call.facts));
    if (address) summary.append(" ", Object.assign(element("a", "", "Open"), { href: address(call) }));
    const node = element("details", call.is_memory ? "call memory" : "call", summary, ...messageNodes(call, turns));
    node.open = !call.is_memory || Boolean(call.failure);
    const skipped = call.number - (index ? calls[index - 1].number : 0) - 1;
    return skipped ? [element("p", "aside", `${counted(skipped, "call")} left out here`), node] : [node];
  });
}
