// Everything that is known of one test, built when its row is opened.

const leakText = (leak) => `${leak.kind} ${leak.target}`;
const reasonOf = (test) => test.reason ?? test.leaks.map(leakText)[0] ?? test.broken?.[0];

const isRed = (status) => ["fail", "timeout"].includes(status);
const partText = ({ only, skip }) => [only && `only ${only.join(", ")}`, skip && `without ${skip.join(", ")}`].filter(Boolean).join("; ");
const repeatsText = ({ runs, failures }) => `${number(failures)} of ${number(runs)} runs failed`;

/** The red subtests, without any that only holds a red one. */
function redSubtests(test) {
  const red = (test.subtests ?? []).filter((subtest) => isRed(subtest.status));
  const above = ({ name }) => [...name.matchAll(/\//g)].map((slash) => name.slice(0, slash.index));
  const parents = new Set(red.flatMap(above));
  return red.filter((subtest) => !parents.has(subtest.name));
}

function redSubtestsText(test) {
  const names = redSubtests(test).map((subtest) => subtest.name);
  const more = names.length > 3 ? ` and ${number(names.length - 3)} more` : "";
  return names.length > 0 && `${names.slice(0, 3).join(", ")}${more}: `;
}

function subtestTable(subtests) {
  const row = ({ name, status, seconds }) => h("tr", h("td", h("code", name)), h("td", badge(status)), h("td", duration(seconds)));
  const table = pagedTable(".calls", ["Subtest", "Status", "Time"].map((name) => h("th", name)), row);
  table.show(subtests);
  return table.element;
}

/** The red ones are in view, and the rest are folded. */
function subtestDetails(test) {
  const red = redSubtests(test);
  const others = (test.subtests ?? []).filter((subtest) => !isRed(subtest.status));
  const parts = [
    red.length > 0 && subtestTable(red),
    others.length > 0 && h("details", h("summary", `${number(others.length)} not red`), subtestTable(others)),
    test.more_subtests > 0 && h("p.muted", `And ${number(test.more_subtests)} more.`),
  ];
  return parts.some(Boolean) && parts;
}

function callText(call) {
  if (call.program === undefined) {
    return `${call.method ?? ""} ${call.host ?? ""}${call.path ?? ""}${call.query ? `?${call.query}` : ""}`;
  }
  const word = (arg) => (/^[^\s"']+$/.test(arg) ? arg : `'${arg.replaceAll("'", "'\\''")}'`);
  return [call.program, ...(call.args ?? []).map(word)].join(" ");
}

function leakDetails(leak) {
  return h(
    "div.entry",
    h("p", badge("leak", leak.kind), " ", h("code", leak.target), leak.count > 1 && ` × ${number(leak.count)}`),
    leak.nearest && h("p.muted", "Nearest rule: ", leak.nearest),
    leak.rule && [h("p.muted", "A rule that would answer it:"), h("pre.paste", leak.rule)],
  );
}

function callLog(calls) {
  const row = (call) => {
    const input = call.stdin || call.body;
    return h(
      "tr",
      h("td", h("code", callText(call)), input && h("details", h("summary", "input"), h("pre", input))),
      h("td", call.exit === undefined ? call.status : `exit ${call.exit}`),
      h("td", call.rule ?? badge("leak", "no rule")),
    );
  };
  const table = pagedTable(".calls", ["Call", "Reply", "Answered by"].map((name) => h("th", name)), row);
  table.show(calls);
  return table.element;
}

function retryDetails(retry) {
  const line = [badge(retry.status), " ", duration(retry.seconds)];
  return retry.output ? h("details.entry", h("summary", line), h("pre", retry.output)) : h("p.entry", line);
}

function testDetails(test) {
  const { location } = test;
  const moreLeaks = test.more_leaks > 0 && h("p.muted", `And ${number(test.more_leaks)} more.`);
  const overruled = test.outcome && test.outcome !== test.status && `The test itself said: ${test.outcome}.`;
  return [
    part("Reason", (test.reason || overruled) && [test.reason, overruled && h("p.muted", overruled)]),
    part("Where", location && h("code", location.file, location.line && `:${location.line}`)),
    part("Ran in part", test.part && partText(test.part)),
    part("Repeats", test.repeats && repeatsText(test.repeats)),
    part("Subtests", subtestDetails(test)),
    part("Triage", test.triage && [h("b", test.triage), test.evidence && `: ${test.evidence}`]),
    part("Leaks", (test.leaks.length > 0 || moreLeaks) && [test.leaks.map(leakDetails), moreLeaks]),
    part("Assertions", list(test.broken)),
    part("Hints", list(test.hints)),
    part("Notes", list(test.notes.map((note) => [`${note.kind} `, h("code", note.target)]))),
    part("Calls", test.calls.length > 0 && callLog(test.calls)),
    part("Output", test.output ? h("pre.output", test.output) : h("span.muted", "None.")),
    part("Attempts", test.attempts?.map(retryDetails)),
    part("Re-runs", test.retries?.map(retryDetails)),
    part("Run it alone", test.rerun && h("pre.paste", test.rerun)),
  ];
}
