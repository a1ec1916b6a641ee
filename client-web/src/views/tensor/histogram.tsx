import { useEffect, useState } from "preact/hooks";
import { between, digitsToTell, formatNumber, formatRange, plural } from "../../format";
import { useQuery, yieldTurn } from "../../state/query";
import { server } from "../../state/session";
import type { Source } from "../../tensor/fetch";
import { OwnStep } from "./own_step";

const BINS = 64;
const HEIGHT = 40;

function Bars({ source }: { source: Source }) {
  const { data, outdated } = useQuery([source], (abort) =>
    server.call("readHistogram", { ...source, bins: BINS }, abort),
  );
  const { min = NaN, max = NaN } = data?.info?.summary ?? {};
  if (!data) return null;
  if (!(min < max))
    return (
      <i aria-busy={outdated}>
        {Number.isNaN(min) ? "No element is finite." : `Every finite element is ${formatRange(min, max)}.`}
      </i>
    );
  const counts = data.counts.map(Number);
  const most = Math.max(...counts);
  const digits = digitsToTell([min, max], 3);
  const edge = (bin: number, more = 0) => formatNumber(between(min, max, bin / BINS), Math.min(digits + more, 17));
  return (
    <div class="contents" aria-busy={outdated}>
      <i>{edge(0)}</i>
      <svg viewBox={`0 0 ${BINS} ${HEIGHT}`} preserveAspectRatio="none" role="img" aria-label="Histogram">
        {counts.map((count, bin) => {
          // A lone outlier still gets a bar that can be seen.
          const height = count && Math.max(2, (HEIGHT * count) / most);
          return (
            <rect key={bin} x={bin} y={HEIGHT - height} width={0.85} height={height}>
              <title>{`${edge(bin, 2)} to ${edge(bin + 1, 2)}: ${plural(count, "element")}`}</title>
            </rect>
          );
        })}
      </svg>
      <i>{edge(BINS)}</i>
      <OwnStep info={data.info} />
    </div>
  );
}

export function Histogram({ source }: { source: Source }) {
  const [due, setDue] = useState(false);
  useEffect(() => void yieldTurn().then(() => setDue(true)), []);
  return <div class="histogram">{due && <Bars source={source} />}</div>;
}
