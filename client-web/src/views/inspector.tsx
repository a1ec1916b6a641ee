// The selected node or group, its hit, and below them the selected tensor.
import { useState } from "preact/hooks";
import { countNonfinite, formatCount, formatMoment, formatRange, formatSeconds, lastSegment, plural } from "../format";
import { wire } from "../graph/links";
import type { GraphNode } from "../graph/model";
import { describeValue } from "../graph/survey";
import type { Item, Tree } from "../graph/tree";
import type { Hit } from "../protocol";
import { commands } from "../state/commands";
import { askWhy, finding } from "../state/findings";
import { isOutdated, surveys, trees } from "../state/graphs";
import { hitsOf, tensorToShow } from "../state/hits";
import { predatesEdit, shownMoment, showStep } from "../state/moment";
import { select, selectHit, selectNode, selectValue, selected, selectedHit } from "../state/selection";
import type { Selected } from "../state/selection";
import { address, can, canExplain, causes, presets, remembered, targetId } from "../state/session";
import { IconButton, Path, SummaryLine, Troubles } from "./controls";
import { useKeys } from "./hooks";
import { SourceButton } from "./source";
import { TensorView } from "./tensor/view";
import { Readings } from "./watch/hits";

const MAX_ROWS = 40;

function ValueRow({ tree, value, role }: { tree: Tree; value: number; role: string }) {
  const { graph } = tree;
  const { name } = graph.values[value]!;
  const survey = surveys.value.get(tree);
  const seen = survey?.values.get(value);
  const summary = seen?.summary;
  const own = seen && [
    seen.step !== survey?.step && `step ${formatCount(seen.step)}`,
    seen.iteration !== undefined && `iteration ${seen.iteration}`,
    seen.updated && "updated",
  ];
  const isHit = (hit: Hit) => hit.tensor === name && hit.position?.root === graph.root;
  const { root, node, group } = address.value;
  const neighbour = role === "in" ? graph.producer[value]! : (graph.consumers(value)[0] ?? -1);
  return (
    <li class="value" aria-current={selected.value?.value === value}>
      <button title={name} onClick={() => select({ root, node, group, tensor: name })}>
        <i>{role}</i>
        <span class="cut grow">{name.length > 24 ? lastSegment(name) : name}</span>
        {causes.value.some((cause) => hitsOf(cause).some(isHit)) && <span class="badge hit">hit</span>}
        <i class="type">{describeValue(graph, survey, value)}</i>
        <i class="own">{own?.filter(Boolean).join(", ")}</i>
        <span class="range">
          <Troubles summary={summary} most={1} />
          {summary && summary.count > 0 && !countNonfinite(summary) && formatRange(summary.min, summary.max)}
        </span>
      </button>
      <IconButton
        icon={role === "in" ? "left" : "right"}
        label={role === "in" ? "Go to the node that makes it" : "Go to the node that takes it"}
        disabled={neighbour < 0}
        onClick={() => (role === "in" ? selectValue(tree, value, true) : selectNode(tree, neighbour, true))}
      />
    </li>
  );
}

function Values({ tree, inputs, outputs }: { tree: Tree; inputs: readonly number[]; outputs: readonly number[] }) {
  const rows = (values: readonly number[], role: string) => [
    ...values
      .slice(0, MAX_ROWS)
      .map((value, i) => value >= 0 && <ValueRow key={role + i} {...{ tree, value, role }} />),
    values.length > MAX_ROWS && <li class="muted">and {formatCount(values.length - MAX_ROWS)} more</li>,
  ];
  const survey = surveys.value.get(tree);
  const asked = shownMoment.value;
  return (
    <div class="values" aria-busy={isOutdated(survey)}>
      {survey && (survey.error || survey.values.size > 0) && (
        <p class="muted" aria-label="Moment">
          {survey.error || `In step ${formatCount(survey.step)}`}
          {asked && !can("moments") && <span class="warning">, as this target cannot show another moment here</span>}
        </p>
      )}
      <ul aria-label="Inputs and outputs">
        {rows(inputs, "in")}
        {rows(outputs, "out")}
      </ul>
    </div>
  );
}

function NodeFacts({ tree, node }: { tree: Tree; node: GraphNode }) {
  const [innermost, ...callers] = node.source.map((line, i) => <SourceButton key={i} line={line} />);
  return (
    <>
      <Values tree={tree} inputs={node.inputs} outputs={node.outputs} />
      {node.attributes.length > 0 && (
        <p class="summary" aria-label="Attributes">
          {node.attributes.map(({ name, text }) => (
            <span key={name}>
              <i>{name}</i> {text}
            </span>
          ))}
        </p>
      )}
      {innermost}
      {callers.length > 0 && (
        <details>
          <summary>{plural(callers.length, "caller")}</summary>
          {callers}
        </details>
      )}
    </>
  );
}

function GroupFacts({ tree, group }: { tree: Tree; group: Item }) {
  const counts = new Map<string, number>();
  for (const { node } of tree.items.slice(group.id, group.end)) {
    const op = tree.graph.nodes[node]?.op;
    if (op) counts.set(op, (counts.get(op) ?? 0) + 1);
  }
  const crossing = (entering: boolean) => ports.flatMap((port) => (port.entering === entering ? port.values : []));
  const ports = group.parent ? wire(tree, group).ports : [];
  const [inputs, outputs] = group.parent
    ? [crossing(true), crossing(false)]
    : [tree.graph.blocks[0]!.inputs, tree.graph.blocks[0]!.outputs];
  return (
    <>
      <Values {...{ tree, inputs, outputs }} />
      <p class="summary" aria-label="Operators">
        {[...counts]
          .sort((a, b) => b[1] - a[1])
          .map(([op, count]) => (
            <span key={op}>
              {op} <i>×{formatCount(count)}</i>
            </span>
          ))}
      </p>
    </>
  );
}

function ValueFacts({ tree, value }: { tree: Tree; value: number }) {
  const { name, shared } = tree.graph.values[value]!;
  const users = (shared ? trees.value : [tree]).flatMap((user) => {
    const own = user.graph.findValue(name);
    return own < 0 ? [] : [{ user, own, nodes: [...new Set(user.graph.consumers(own))].slice(0, MAX_ROWS) }];
  });
  return (
    <>
      {users.map(({ user, own, nodes }) => (
        <p key={user.graph.root} class="summary">
          <span>
            {user.graph.root}
            {user.graph.values[own]!.updated && user.graph.values[own]!.update >= 0 && <i> updates it</i>}
          </span>
          {nodes.map((node) => (
            <button key={node} class="link" onClick={() => selectNode(user, node, true)}>
              {lastSegment(user.graph.nodes[node]!.name)}
            </button>
          ))}
        </p>
      ))}
    </>
  );
}

function HitFacts({ hit }: { hit: Hit }) {
  const advice = presets.value.find(({ text }) => hit.watch === text || hit.watch.startsWith(`${text} on `))?.advice;
  const explained = finding.value?.kind === "cause" && finding.value.asked.hit === hit.id;
  const group = causes.value.find(({ first }) => first.group === hit.group);
  const bad = !!hit.summary && countNonfinite(hit.summary) > 0;
  const { step = 0n, frames = [], updated } = hit.position ?? {};
  const iteration = frames.map(({ place }) => place).findLast((place) => place.case === "iteration") as
    { value: bigint } | undefined;
  const explicable = !!hit.cause || (bad && (canExplain.value || !!group?.first.cause));
  const show = (tensor: string) => (
    <button key={tensor} class="link" onClick={() => selectHit(hit, tensor)}>
      {tensor}
    </button>
  );
  return (
    <div class="hit-facts" role="group" aria-label="Selected hit">
      <p>
        <code>{hit.watch}</code> held at {formatMoment(step, iteration?.value, updated)}
        {predatesEdit(hit) && ", before an edit"}
        {tensorToShow(hit) !== hit.tensor && <> on {show(hit.tensor)}</>}
      </p>{" "}
      <Readings hit={hit} />
      {remembered.value && hit.kept.length > 0 && (
        <p class="summary" aria-label="Kept tensors">
          <i>kept</i> {hit.kept.map(show)}
        </p>
      )}
      {explicable && !explained && (
        <button class="link strong" onClick={() => askWhy({ hit: hit.id })}>
          Why did it hit?
        </button>
      )}
      {advice && !explained && <p class="muted">{advice}</p>}
    </div>
  );
}

function titleOf({ tree, item, node, value }: Selected): [title: string, detail: string] {
  const { nodes, values } = tree.graph;
  if (node >= 0) return [nodes[node]!.op, nodes[node]!.name];
  if (item && address.value.group && item.value < 0) return [item.scope || item.label, plural(item.size, "node")];
  const { name, kind, shared } = values[value] ?? values[item!.value] ?? { name: item!.label, kind: item!.kind };
  return [name, shared ? `shared ${kind}` : kind];
}

function Details({ chosen }: { chosen: Selected }) {
  const { tree, item, value } = chosen;
  const node = tree.graph.nodes[chosen.node];
  const group = !node && address.value.group && item?.children.length ? item : undefined;
  const timing = surveys.value.get(tree)?.nodes.get(chosen.node);
  const [title, detail] = titleOf(chosen);
  return (
    <section class="details" aria-label="Details">
      <div class="row">
        <h2 class="cut" aria-live="polite">
          {title}
        </h2>
        <Path class="grow muted" name={detail} />
        {timing && (
          <i class="timing" title={`Ran on ${timing.backend}`}>
            {formatSeconds(timing.seconds)}
          </i>
        )}
        <IconButton icon="close" label="Close" keys="Esc" onClick={() => select({})} />
      </div>
      <div class="row wrap">
        {commands.value.map(({ label, title: purpose, key, disabled, active, run }) => (
          <button
            key={key}
            class="small"
            title={`${purpose} (${key})`}
            aria-pressed={active}
            disabled={disabled}
            onClick={run}
          >
            {label}
          </button>
        ))}
      </div>
      {selectedHit.value && <HitFacts hit={selectedHit.value} />}
      {node ? (
        <NodeFacts {...{ tree, node }} />
      ) : group ? (
        <GroupFacts {...{ tree, group }} />
      ) : (
        value >= 0 && <ValueFacts {...{ tree, value }} />
      )}
    </section>
  );
}

/** For a tensor that cannot be read: its summary in the hit, in the cause that is shown, or in its root's survey. */
function LastKnown({ chosen: { tree, value } }: { chosen: Selected }) {
  const { root, values } = tree.graph;
  const hit = selectedHit.value;
  const links = finding.value?.kind === "cause" ? finding.value.cause.path : [];
  const records = [
    ...(hit ? [hit] : []),
    ...links.flatMap(({ position, element, operands }) =>
      [element, ...operands].map((each) => ({ ...each, position })),
    ),
  ];
  const record = records.find(
    ({ tensor, summary, position }) => tensor === values[value]!.name && summary && position?.root === root,
  );
  const seen = surveys.value.get(tree)?.values.get(value);
  const summary = record?.summary ?? seen?.summary;
  if (!summary) return null;
  return (
    <>
      <i>As it was at step {formatCount(record?.position?.step ?? seen!.step)}:</i>
      <SummaryLine summary={summary} />
    </>
  );
}

export function Inspector() {
  const chosen = selected.value;
  const [large, setLarge] = useState(false);
  const name = chosen?.tree.graph.values[chosen.value]?.name;
  const enlarged = large && !!name;
  useKeys({
    Escape: () => (enlarged ? setLarge(false) : (select({}), showStep(undefined))),
    m: () => setLarge(!large),
  });
  if (!chosen) return null;
  const { root } = chosen.tree.graph;
  return (
    <aside class={enlarged ? "inspector large" : "inspector"}>
      {!enlarged && <Details chosen={chosen} />}
      {name && (
        <TensorView
          key={[targetId.value, root, name].join("\n")}
          {...{ root, name, large }}
          onResize={() => setLarge(!large)}
        >
          <LastKnown chosen={chosen} />
        </TensorView>
      )}
    </aside>
  );
}
