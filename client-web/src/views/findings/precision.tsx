// What a narrower type would do to each root, and which nodes must stay in float32.
import { useState } from "preact/hooks";
import { formatCount, formatError, formatNumber, plural } from "../../format";
import type { Headroom, PrecisionReport, RootPrecision } from "../../protocol";
import { saveFile } from "../../save";
import { complain } from "../../state/actions";
import { studyPrecision } from "../../state/findings";
import type { Finding } from "../../state/findings";
import { select, selectNamedNode } from "../../state/selection";
import { can } from "../../state/session";
import { IconButton, Path, Segments } from "../controls";
import { LeftOut } from "./left_out";
import { Check, Pane } from "./pane";

export const NARROW_TYPES = ["float16", "bfloat16", "int8"] as const;
const PAGE = 5;

const keptNames = ({ nodes }: RootPrecision) => nodes.flatMap(({ kept, position }) => (kept ? position!.node : []));
const worstFirst = (a: Headroom, b: Headroom) => Number(b.kept) - Number(a.kept) || b.absmax - a.absmax;

/** As `precision --keep-list` writes it. */
function saveKeepList({ roots }: PrecisionReport): void {
  const lists =
    roots.length === 1 ? keptNames(roots[0]!) : Object.fromEntries(roots.map((each) => [each.root, keptNames(each)]));
  saveFile("keep.json", new Blob([JSON.stringify(lists, null, 2)]));
}

function RootReport({ study, dtype, tolerance }: { study: RootPrecision; dtype: string; tolerance: number }) {
  const { root, nodes, constants, error, errorWithKept, runs, worstStep, heldOut } = study;
  const hasHeadroom = dtype !== "int8";
  const [limit, setLimit] = useState(PAGE);
  const kept = keptNames(study).length;
  return (
    <div role="group" aria-label={root}>
      <p class="verdict">
        <b>{root}</b> in {dtype} has an error of{" "}
        <b class={error > tolerance ? "error" : undefined}>{formatError(error)}</b>
        {kept > 0 && `, and of ${formatError(errorWithKept)} with ${plural(kept, "node")} kept in float32`}.
        {runs > 1 && ` Of ${plural(runs, "run")}, the worst is that of step ${formatCount(worstStep)}.`}
      </p>
      {heldOut > 0 && (
        <p class="muted">
          The error is {formatError(study.heldOutError)} on{" "}
          {plural(heldOut, study.heldOutAreRotated ? "rotated input" : "run")} that the list was not chosen from.{" "}
          {formatCount(study.converted)} of {plural(study.convertible, "node")} converted.
        </p>
      )}
      {study.ranOutOfTime && (
        <p class="muted">The search ran out of time, so the list may be longer than it need be.</p>
      )}
      {errorWithKept > tolerance && (
        <p class="error">No list of nodes to keep brings the error within {formatError(tolerance)}.</p>
      )}
      <table>
        {constants.length > 0 && (
          <tbody>
            <tr>
              <th>Constant</th>
              <th>Overflow</th>
              <th>Vanish</th>
              <th>Such as</th>
            </tr>
            {constants.slice(0, limit).map(({ tensor, count, overflowing, vanishing, example }) => (
              <tr key={tensor}>
                <td>
                  <button class="link row" onClick={() => select({ root, tensor }, true)}>
                    <Path name={tensor} />
                  </button>
                </td>
                {[overflowing, vanishing].map((lost, i) => (
                  <td key={i}>{lost > 0 && `${formatCount(lost)} of ${formatCount(count)}`}</td>
                ))}
                <td>{formatNumber(example)}</td>
              </tr>
            ))}
          </tbody>
        )}
        <tbody>
          <tr>
            <th>Node</th>
            <th>Largest</th>
            <th>{hasHeadroom && "Headroom"}</th>
            <th />
          </tr>
          {nodes
            .toSorted(worstFirst)
            .slice(0, kept + limit)
            .map(({ position, absmax, headroom, kept, keptFor }) => (
              <tr key={position!.node}>
                <td>
                  <button class="link row" onClick={() => selectNamedNode(root, position!.node)}>
                    <Path name={position!.node} /> <i>{position!.op}</i>
                  </button>
                </td>
                <td>{formatNumber(absmax)}</td>
                <td class={headroom < 1 ? "error" : undefined}>
                  {hasHeadroom && absmax > 0 && `${formatNumber(headroom, 3)}×`}
                </td>
                <td>{kept && <span class="badge hit">{keptFor ? `keep: ${keptFor}` : "keep"}</span>}</td>
              </tr>
            ))}
        </tbody>
      </table>
      {Math.max(nodes.length - kept, constants.length) > limit && (
        <button class="link" onClick={() => setLimit(10 * limit)}>
          Show more
        </button>
      )}
    </div>
  );
}

export function PrecisionPane({ report, asked }: Extract<Finding, { kind: "precision" }>) {
  const tools = (
    <>
      <fieldset class="row" disabled={!can("precision")}>
        <Segments<string>
          label="Type"
          options={NARROW_TYPES.map((dtype) => [dtype, dtype])}
          value={asked.dtype}
          onChange={(dtype) => studyPrecision({ ...asked, dtype })}
        />
        {asked.dtype !== "int8" && (
          <Check
            label="Clamp constants"
            checked={asked.clamps}
            onChange={(clamps) => studyPrecision({ ...asked, clamps })}
          />
        )}
        <label class="axis-picker" title="The error that is acceptable">
          <i>accept %</i>
          <input
            type="number"
            min={0}
            step="any"
            key={report.tolerance}
            defaultValue={formatNumber(100 * report.tolerance)}
            onChange={({ currentTarget: { valueAsNumber: percent } }) =>
              percent > 0
                ? studyPrecision({ ...asked, tolerance: percent / 100 })
                : complain("The error to accept must be above 0%.")
            }
          />
        </label>
      </fieldset>
      {report.roots.every((study) => study.errorWithKept <= report.tolerance) && (
        <IconButton icon="download" label="Download the keep list" onClick={() => saveKeepList(report)} />
      )}
    </>
  );
  return (
    <Pane title="Precision" tools={tools}>
      <div class="report">
        <LeftOut unchecked={report.unchecked} />
        {report.roots.map((study) => (
          <RootReport key={study.root} study={study} dtype={report.dtype} tolerance={report.tolerance} />
        ))}
      </div>
    </Pane>
  );
}
