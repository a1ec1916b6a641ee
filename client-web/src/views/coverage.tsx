// What the job has left unchecked, which cannot be dismissed; and, once it has ended, what it did check.
import { formatCount } from "../format";
import { describeCoverage } from "../state/coverage";
import type { Gap } from "../state/coverage";
import { gaps, ranks, target } from "../state/session";

function GapRow({ gap: { first, ranks: own } }: { gap: Gap }) {
  const { what, reason, position } = first;
  const places = [
    own.length > 0 && own.length < ranks.value.length && `${own.length > 1 ? "ranks" : "rank"} ${own.join(", ")}`,
    position && `noticed at step ${formatCount(position.step)}`,
  ].filter(Boolean);
  return (
    <li>
      <b>{what}</b>
      {reason.startsWith(what) ? reason.slice(what.length) : `: ${reason}`} <i>{places.join(", ")}</i>
    </li>
  );
}

export function Coverage() {
  const line = target.value && describeCoverage(target.value, gaps.value.length);
  return (
    <>
      {gaps.value.length > 0 && (
        <div class="remark unchecked" role="alert" aria-label="Unchecked">
          <span class="badge unchecked">Not checked</span>
          <ul class="grow notes">
            {gaps.value.map((gap) => (
              <GapRow key={gap.first.what} gap={gap} />
            ))}
          </ul>
        </div>
      )}
      {line && (
        <p class={line.endsWith("nothing unchecked") ? "remark muted" : "remark warning"} aria-label="Coverage">
          {line}
        </p>
      )}
    </>
  );
}
