// The loss, or another quantity, over steps, with hits, spikes and mistakes marked.
import { useCallback, useMemo, useRef, useState } from "preact/hooks";
import type { Pen } from "../../draw";
import { formatCount } from "../../format";
import { paintCurves, rangeOf, xOf } from "../../health/paint";
import type { Curve } from "../../health/paint";
import { CURVES, titleOf } from "../../health/sheet";
import type { Span } from "../../health/sheet";
import { attempt } from "../../state/actions";
import { comparedRuns, goToStep, isSpike } from "../../state/health";
import type { HealthView } from "../../state/health";
import { hitsOf } from "../../state/hits";
import { useQuery } from "../../state/query";
import { findHit, selectHit } from "../../state/selection";
import { address, changeAddress, jobCauses, server, targetId } from "../../state/session";
import { palette } from "../../state/theme";
import { Select } from "../controls";
import { useSize } from "../hooks";
import { mistakes, showMistake } from "../watch/mistakes";
import { Surface } from "./surface";

const COLORS = ["accent", "warm", "good", "op-control", "cold", "op-shape", "posinf", "muted"] as const;
const MOST_CURVES = 16;
const MARK_SPACING = 8;

function Marks({ span, width }: { span: Span; width: number }) {
  const id = targetId.value;
  const { data, outdated } = useQuery([id], (abort) => server.call("getTimeline", { target: id }, abort));
  const all = [
    ...mistakes.value.map((each) => ({ kind: "mistake", step: each.position?.step, show: () => showMistake(each) })),
    ...jobCauses.value.flatMap(hitsOf).map((hit) => ({
      kind: isSpike(hit) ? "spike" : "hit",
      step: hit.position?.step,
      show: () => selectHit(hit),
    })),
    ...((!outdated && data?.marks) || []).map(({ firstStep, firstHit }) => ({
      kind: "hit",
      step: firstStep,
      show: () => attempt(findHit(firstHit).then((hit) => hit && selectHit(hit))),
    })),
  ];
  const taken = new Set<number>();
  return all.map(({ kind, step = 0n, show }, i) => {
    const left = xOf(Number(step) + 0.5, span, width);
    const spot = Math.floor(left / MARK_SPACING);
    if (step < span[0] || step > span[1] || taken.has(spot)) return null;
    taken.add(spot);
    const title = `${kind} at step ${formatCount(step)}`;
    const onClick = () => {
      changeAddress({ health: "on" });
      show();
    };
    return (
      <button
        key={i}
        class={`flag ${kind}`}
        style={{ left: Math.min(left, width - 6) }}
        aria-label={title}
        {...{ title, onClick }}
      />
    );
  });
}

export function Curves({ view, span }: { view: HealthView; span: Span }) {
  const holder = useRef<HTMLDivElement>(null);
  const size = useSize(holder);
  const [hovered, setHovered] = useState<number>();
  const [chosenLog, setLog] = useState<boolean>();
  const [colors, { layer, mark }, kind] = [palette.value, address.value, view.curves[0]!.kind];
  const curves = useMemo((): Curve[] => {
    const runs = comparedRuns.peek();
    const all = view.curves.flatMap((sheet, run) =>
      sheet.names.flatMap((name, row) => {
        const label = [runs.length > 1 && runs[run]?.name, name].filter(Boolean).join(" ");
        return CURVES.includes(sheet.kind) || name === layer ? { sheet, row, label } : [];
      }),
    );
    return all.slice(0, MOST_CURVES).map((curve, i) => ({ ...curve, color: colors[COLORS[i % COLORS.length]!] }));
  }, [view, layer, colors]);
  const [low, high] = useMemo(() => rangeOf(curves), [curves]);
  const log = chosenLog ?? (low > 0 && high > 100 * low);
  const paint = useCallback(
    (pen: Pen) => paintCurves(pen, size, span, curves, log, colors),
    [size, span, curves, log, colors],
  );
  const step = hovered ?? (mark ? Number(mark) : undefined);
  return (
    <>
      <div class="row readings">
        <Select
          label="Curve"
          options={view.kinds
            .filter((each) => CURVES.includes(each) || each === kind)
            .map((each) => [each, titleOf(each)])}
          value={kind}
          onChange={(curve) => changeAddress({ curve, layer: undefined, mark: undefined })}
        />
        <button class="quiet" aria-pressed={log} title="Logarithmic scale" onClick={() => setLog(!log)}>
          log
        </button>
        <output class="row wrap grow" aria-label="Readings">
          {curves.map(({ sheet, row, label, color }, i) => (
            <span key={i}>
              <b style={{ color }}>{label}</b>{" "}
              {sheet.latest(row, step) < 0 ? "none" : sheet.describe(row, sheet.latest(row, step))}
            </span>
          ))}
        </output>
      </div>
      <div class="curves" ref={holder}>
        <Surface label="Curves" whole={view.whole} onHover={setHovered} onClick={goToStep} {...{ size, span, paint }}>
          <Marks span={span} width={size.width} />
        </Surface>
      </div>
    </>
  );
}
