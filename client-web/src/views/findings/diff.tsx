// Where the target departs from its reference, and how much of it could be compared.
import {
  formatApart,
  formatCount,
  formatError,
  formatIndex,
  formatNumber,
  formatSimilarity,
  plural,
} from "../../format";
import type { DiffCoverage, DiffReport, Divergence } from "../../protocol";
import { studyDiff } from "../../state/findings";
import type { Finding } from "../../state/findings";
import { select, selectComputed, selectNamedNode } from "../../state/selection";
import { can } from "../../state/session";
import { SourceButton } from "../source";
import { LeftOut } from "./left_out";
import { Check, Pane } from "./pane";

function DivergenceRow({ found }: { found: Divergence }) {
  const { tensor, element, weight, region, otherRegion, effect, quantisation } = found;
  const position = found.position!;
  const [value, otherValue] = formatApart(found.value, found.otherValue);
  return (
    <li class="answer">
      <p>
        <button class="link strong" onClick={() => selectComputed(position, tensor, element)}>
          {position.node || tensor}
        </button>{" "}
        <i>
          {position.op} against {found.otherNode || found.otherTensor} · step {formatCount(position.step)} ›{" "}
          {position.root}
        </i>{" "}
        <span class="badge hit">{found.kind}</span>
      </p>
      <p>{found.reason}</p>
      <p class="summary">
        {Object.entries({
          "own error": found.localError,
          [found.output ? "in the output" : "with inherited"]: found.totalError,
          tolerance: found.tolerance,
        }).map(([name, error]) => (
          <span key={name}>
            <i>{name}</i> {formatError(error)}
          </span>
        ))}
        {formatSimilarity(found.similarity) && <span>{formatSimilarity(found.similarity)}</span>}
        {effect && (
          <span title="How far it alone moves an output, as a share of that output's norm">
            <i>effect</i> {formatError(effect.rmsError)}
          </span>
        )}
        {element.length > 0 && found.kind !== "values" && (
          <span>
            <i>{formatIndex(element)} is</i> {value} <i>against</i> {otherValue}
          </span>
        )}
        {found.amplifier && (
          <span>
            <i>amplified at</i>{" "}
            <button class="link" onClick={() => selectNamedNode(position.root, found.amplifier)}>
              {found.amplifier}
            </button>
          </span>
        )}
        {weight && (
          <span>
            <i>weight</i>{" "}
            <button class="link" onClick={() => select({ root: position.root, tensor: weight }, true)}>
              {weight}
            </button>{" "}
            <i>against</i> {found.otherWeight}
          </span>
        )}
      </p>
      {quantisation && (
        <p>
          Quantised to {quantisation.dtype} with a scale of {formatNumber(quantisation.scale, 3)}:{" "}
          {formatError(quantisation.clipped)} is clipped, and {formatError(quantisation.zeroed)} rounded to zero.
        </p>
      )}
      {found.surplus.length > 0 && <p>Only here: {found.surplus.join(", ")}</p>}
      {found.otherSurplus.length > 0 && <p>Only in the reference: {found.otherSurplus.join(", ")}</p>}
      {Math.max(region.length, otherRegion.length) > 1 && (
        <p class="muted">
          Compared as one: {region.join(", ")} against {otherRegion.join(", ")}
        </p>
      )}
      {position.source[0] && <SourceButton line={position.source[0]} />}
    </li>
  );
}

function describeCoverage(coverage: DiffCoverage): string {
  const { root, otherRoot, nodes, pairedByName, pairedByStructure, pairedByValue, inRegions } = coverage;
  const { outputs, comparedOutputs } = coverage;
  if (!otherRoot) return `${root}: the reference has no such root.`;
  const ways = Object.entries({ name: pairedByName, structure: pairedByStructure, value: pairedByValue })
    .flatMap(([way, count]) => (count ? `${formatCount(count)} by ${way}` : []))
    .join(", ");
  const parts = [
    `${formatCount(pairedByName + pairedByStructure + pairedByValue)} of ${plural(nodes, "node")} paired${ways && ` (${ways})`}`,
    inRegions && `${formatCount(inRegions)} more compared in regions`,
    coverage.weights && `${formatCount(coverage.pairedWeights)} of ${plural(coverage.weights, "weight")} paired`,
    comparedOutputs < outputs && `${formatCount(comparedOutputs)} of ${plural(outputs, "output")} compared`,
    // A target of an earlier release counts no outputs.
    (comparedOutputs > 0 || !outputs) &&
      `outputs differ by ${formatError(coverage.outputError)} over ${plural(coverage.runs, "run")}`,
    formatSimilarity(coverage.outputSimilarity),
  ];
  return `${root}: ${parts.filter(Boolean).join("; ")}.`;
}

function verdictOf({ roots, unchecked }: DiffReport): string {
  if (roots.some((root) => root.comparedOutputs < root.outputs)) return "Inconclusive: not every output was compared.";
  return unchecked.length > 0 ? "No divergence in what was compared." : "No divergence.";
}

export function DiffPane({ report, asked }: Extract<Finding, { kind: "diff" }>) {
  const tools = (
    <fieldset class="row" disabled={!can("diff")}>
      <Check label="Every divergence" checked={asked.all} onChange={(all) => studyDiff({ ...asked, all })} />
      <input
        aria-label="Tolerances"
        placeholder="Tolerance: 1e-3 float16=2%"
        defaultValue={asked.tolerances?.join(" ")}
        onChange={(event) => studyDiff({ ...asked, tolerances: event.currentTarget.value.match(/[^\s,]+/g) ?? [] })}
      />
    </fieldset>
  );
  return (
    <Pane title="Diff" tools={tools}>
      <div class="report">
        {report.divergences.length === 0 && <p class="reason">{verdictOf(report)}</p>}
        <ul>
          {report.divergences.map((found, i) => (
            <DivergenceRow key={i} found={found} />
          ))}
        </ul>
        <LeftOut unchecked={report.unchecked} />
        {report.roots.map((coverage) => (
          <p key={coverage.root} class="muted">
            {describeCoverage(coverage)}
          </p>
        ))}
      </div>
    </Pane>
  );
}
