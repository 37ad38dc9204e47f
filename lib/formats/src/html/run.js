// The page for a run: a table for each stage, with the red tests first.

const STATUSES = ["error", "fail", "leak", "timeout", "not-run", "pass", "skip"];
const byStatus = (a, b) => STATUSES.indexOf(a.status) - STATUSES.indexOf(b.status);
const ORDERS = { Status: byStatus, Test: (a, b) => (a.id < b.id ? -1 : 1), Time: (a, b) => b.seconds - a.seconds };

function testRow(test) {
  const prefix = test.id.endsWith(test.name) ? test.id.slice(0, test.id.length - test.name.length) : "";
  const notes = test.notes.length;
  const cells = (opener) => [
    h("td", badge(test.status)),
    h("td", opener),
    h(
      "td.why",
      test.triage && badge("plain", test.triage),
      notes > 0 && badge("plain", notes === 1 ? "1 note" : `${notes} notes`),
      test.part && badge("plain", partText(test.part)),
      test.repeats && badge("plain", repeatsText(test.repeats)),
      redSubtestsText(test),
      reasonOf(test),
    ),
    h("td.time", test.status !== "not-run" && duration(test.seconds)),
  ];
  return openableRow([h("span.muted", prefix), test.id.slice(prefix.length)], cells, () => testDetails(test));
}

function stageSection(stage, tests) {
  let keep = () => true;
  const sortable = (name) => {
    const heading = h("th", button(".sort", () => sort(name), name));
    heading.dataset.order = name;
    return heading;
  };
  const headings = [sortable("Status"), sortable("Test"), h("th", "Why"), sortable("Time")];
  const table = pagedTable(".tests", headings, testRow);
  function sort(name) {
    tests.sort(ORDERS[name]);
    const direction = name === "Time" ? "descending" : "ascending";
    for (const heading of headings) heading.ariaSort = heading.dataset.order === name ? direction : null;
    table.show(tests.filter(keep));
  }
  sort("Status");
  const count = tests.length === 1 ? "1 test" : `${number(tests.length)} tests`;
  const element = h(
    "section.stage",
    h(
      "div.heading",
      h("h2", stage.name),
      stage.status && badge(stage.status),
      stage.live && badge("plain", "live: not part of the verdict"),
      h("span.muted", stage.reason ?? count),
    ),
    tests.length > 0 && table.element,
  );
  return { element, show: (wanted) => table.show(tests.filter((keep = wanted))) };
}

function searchable(test) {
  return [
    [test.id, test.name, test.suite, test.reason, test.triage, test.location?.file, test.output],
    test.leaks.map(leakText),
    test.notes.map(leakText),
    test.calls.map(callText),
    (test.subtests ?? []).map((subtest) => subtest.name),
    test.broken,
    test.hints,
  ].flat();
}

// A test may name a stage that the report doesn't list.
const stages = new Map(report.stages.map((stage) => [stage.name, { stage, tests: [] }]));
for (const test of report.tests) {
  if (!stages.has(test.stage)) stages.set(test.stage, { stage: { name: test.stage }, tests: [] });
  stages.get(test.stage).tests.push(test);
}
const sections = [...stages.values()].map(({ stage, tests }) => stageSection(stage, tests));
const leftOut = (left) => [h("code", left.file), `: ${left.reason}`, left.tests.length > 0 && ` (${left.tests.join(", ")})`];

addFact("time", duration(report.seconds));
addFact("live stages", report.live_verdict);
addFact("shard", report.shard && `${report.shard.index}/${report.shard.of}`);
for (const [name, version] of Object.entries({ ...report.tools, ...report.toolchains })) addFact(name, version);
addFact("seed", report.seed ? String(report.seed) : undefined);
addFact("tree", report.tree.slice(0, 12));
showPage(
  report.error && h("div.notice.fail", h("b", "Error"), h("p", report.error)),
  notice("warn", "This level lacks", report.lacks && [report.lacks]),
  notice("warn", "Warnings", report.warnings),
  notice("warn", "Filters", report.filters?.map((filter) => h("code", filter))),
  notice("warn", "Left out by --skip", report.skips?.map((filter) => h("code", filter))),
  notice("warn", "The tests' arguments", report.args && [h("code", report.args.join(" "))]),
  notice("warn", "Left out", report.left_out.map(leftOut)),
  notice("plain", "Holes", report.holes.map((hole) => h("code", hole))),
  toolbar({
    items: report.tests,
    kinds: STATUSES,
    kindOf: (test) => test.status,
    textOf: searchable,
    placeholder: "Search names, leaks and output",
    show: (keep) => sections.forEach((section) => section.show(keep)),
  }),
  sections.map((section) => section.element),
);
