// A tensor: its summary and histogram, and its elements as a heat map, a table or images.
import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Overtaken } from "../../connection";
import { classify } from "../../draw";
import { countNonfinite, formatCount, formatElement, formatIndex, formatMoment, formatType } from "../../format";
import { TensorRef_Version as Version } from "../../protocol";
import type { Hit, TensorInfo } from "../../protocol";
import { attempt, inBackground, isPlotted, pinOf, tell, togglePlot } from "../../state/actions";
import { parseIndex } from "../../state/address";
import { momentFor, readTime } from "../../state/moment";
import { useQuery, yieldTurn } from "../../state/query";
import { selectedHit } from "../../state/selection";
import {
  address,
  answering,
  can,
  canLookBack,
  changeAddress,
  live,
  readOnly,
  readable,
  remembered,
  server,
  targetId,
} from "../../state/session";
import { download, readElements, readInfo } from "../../tensor/fetch";
import type { Source } from "../../tensor/fetch";
import { imageLayout } from "../../tensor/images";
import { Plane, product, ravel } from "../../tensor/plane";
import type { Fixed } from "../../tensor/plane";
import { IconButton, Path, Segments, Select, SummaryLine } from "../controls";
import { useKeys } from "../hooks";
import { Axes } from "./axes";
import { HeatMap } from "./heat_map";
import { Histogram } from "./histogram";
import { Images } from "./images";
import { OwnStep } from "./own_step";
import { Table } from "./table";
import { Tools, askWhyOf } from "./tools";

const VERSIONS = [
  [Version.LATEST, "Value"],
  [Version.PREVIOUS, "Previous"],
  [Version.DIFFERENCE, "Change"],
] as const;

const setCursor = (index: readonly number[]) => changeAddress({ at: index.join() });

function Element({ source, index }: { source: Source; index: readonly number[] }) {
  const { data, outdated } = useQuery([source, index], async (abort) => {
    const { info, elements } = await readElements(source, index.join(), abort);
    return { index, value: elements[0]!, info };
  });
  useKeys({ Y: () => can("replay") && askWhyOf(source, index) });
  if (!data) return null;
  const trouble = classify(data.value);
  return (
    <div class="row" aria-busy={outdated}>
      <output class="element" aria-label="Selected element">
        {formatIndex(data.index)} ={" "}
        <b class={trouble && `badge ${trouble}`}>{formatElement(data.value, data.info.dtype)}</b>
      </output>
      <OwnStep info={data.info} />
      {trouble && can("replay") && source.tensor.version === Version.LATEST && (
        <button
          class="link"
          title="Follow this element back to its origin (Y)"
          onClick={() => askWhyOf(source, data.index)}
        >
          Why this one?
        </button>
      )}
    </div>
  );
}

function Elements({ source, info, versions }: { source: Source; info: TensorInfo; versions: ComponentChildren }) {
  const shape = info.shape.map(Number);
  const cursor = parseIndex(address.value.at, shape);
  const [held, setHeld] = useState<Fixed>([]);
  const [transposed, setTransposed] = useState(false);
  const [tolerancePercent, setTolerancePercent] = useState(0);
  /** Counts jumps to a bad element, each of which the heat map zooms to. */
  const [jumps, setJumps] = useState(0);
  const layout = imageLayout(shape);
  const asked = address.value.view;
  const view = asked === "table" || (asked === "image" && layout) ? asked : "heat";
  const fixed = held.map((index, axis) => (index === undefined ? undefined : (cursor?.[axis] ?? index)));
  const plane = new Plane(shape, fixed, transposed);
  const at = cursor ?? shape.map((_, axis) => fixed[axis] ?? 0);
  const summary = info.summary!;
  const bad = countNonfinite(summary) > 0;

  const find = async (start: number, backwards: boolean) => {
    const count = product(shape);
    const { found, index } = await server.call("findNonfinite", {
      ...source,
      start: BigInt((start + count) % count),
      backwards,
    });
    return found && address.peek().tensor === source.tensor.name ? index.map(Number) : undefined;
  };
  const jump = async (direction: 1 | -1) => {
    const from = parseIndex(address.peek().at, shape);
    const index = await find(from ? ravel(from, shape) + direction : Math.min(direction, 0), direction < 0);
    if (!index) return tell("Every element is finite.");
    setCursor(index);
    setJumps((count) => count + 1);
  };
  // Each starts from where the one before it has got to.
  const lastJump = useRef(Promise.resolve());
  const jumpInTurn = (direction: 1 | -1) =>
    attempt((lastJump.current = lastJump.current.catch(() => undefined).then(() => jump(direction))));
  const placed = !!cursor;
  useEffect(() => {
    const placeOnFirst = async () => {
      await yieldTurn();
      const index = await find(0, false);
      if (index && !parseIndex(address.peek().at, shape)) setCursor(index);
    };
    if (bad && !placed)
      inBackground(
        placeOnFirst().catch((error: unknown) => {
          if (!(error instanceof Overtaken)) throw error;
        }),
      );
    // eslint-disable-next-line react-hooks/exhaustive-deps -- the parent remounts this for another source
  }, [bad, placed]);
  useKeys({ n: () => jumpInTurn(1), N: () => jumpInTurn(-1) });

  const changes = source.tensor.version === Version.DIFFERENCE;
  const tolerance = changes ? (tolerancePercent / 100) * Math.max(-summary.min, summary.max) : 0;
  const shared = { source, plane, tolerance, onCursor: setCursor };
  return (
    <>
      <div class="row wrap">
        <Segments
          label="View"
          options={[["heat", "Heat map"], ["table", "Table"], ...(layout ? [["image", "Images"] as const] : [])]}
          value={view}
          onChange={(next) => changeAddress({ view: next })}
        />
        {versions}
        {changes && (
          <label class="axis-picker" title="Show changes below this share of the largest as zero">
            <i>ignore %</i>
            <input
              type="number"
              min={0}
              max={100}
              value={tolerancePercent}
              onChange={(event) => setTolerancePercent(event.currentTarget.valueAsNumber || 0)}
            />
          </label>
        )}
        <Axes
          plane={plane}
          implied={view === "heat" ? undefined : at}
          taken={view === "image" && layout ? [layout.list, layout.color, layout.down, layout.across] : []}
          onTranspose={() => setTransposed(!transposed)}
          onFix={(axis, index) => {
            setHeld(shape.map((_, each) => (each === axis ? index : fixed[each])));
            if (index !== undefined && cursor) setCursor(cursor.with(axis, index));
          }}
        />
      </div>
      {view === "heat" && <HeatMap key={`${plane.axes.join()} ${transposed}`} {...shared} {...{ cursor, jumps }} />}
      {view === "table" && <Table {...shared} cursor={at} />}
      {view === "image" && layout && <Images {...shared} layout={layout} cursor={at} />}
      <div class="row foot">
        {cursor ? <Element source={source} index={cursor} /> : view !== "image" && <i>Click an element to read it.</i>}
        <span class="grow" />
        {bad && (
          <button class="small" onClick={() => jumpInTurn(1)}>
            Next non-finite <kbd>n</kbd>
          </button>
        )}
      </div>
    </>
  );
}

/** Says so if the hit saw other values than these. */
function BesideHit({ hit: { position, summary }, info }: { hit: Hit; info: TensorInfo }) {
  const fields = ["count", "nan", "posinf", "neginf", "min", "max"] as const;
  const isAlike = fields.every((field) => Object.is(summary?.[field], info.summary?.[field]));
  if (!position || (position.step === info.step && isAlike)) return null;
  const then = momentFor(position);
  const isShown = (["step", "event", "updated"] as const).every((field) => then[field] === address.value[field]);
  return (
    <p class="warning">
      These are not the values of the hit, which was at step {formatCount(position.step)}.{" "}
      {canLookBack.value && !isShown && (
        <button class="link" onClick={() => changeAddress(then)}>
          Show them as they were
        </button>
      )}
    </p>
  );
}

interface Props {
  root: string;
  name: string;
  large: boolean;
  onResize: () => void;
  /** What is known of the tensor when it cannot be read. */
  children: ComponentChildren;
}

export function TensorView({ root, name, large, onResize, children }: Props) {
  const [version, setVersion] = useState<Version>(Version.LATEST);
  const wanted = { target: targetId.value, tensor: { root, name, version, ...readTime.value } };
  const canRead = readable.value || remembered.value;
  const { data, error, outdated } = useQuery([wanted, canRead], async (abort) => {
    if (!canRead)
      throw new Error(
        live.peek() ? "This target does not send tensors." : "The target is gone, and its tensors with it.",
      );
    return { source: wanted, ...(await readInfo(wanted, abort)) };
  });
  const { source, info, lack } = data ?? {};
  const save = () => attempt(download(wanted, ""));
  useKeys({ p: () => togglePlot(root, name), d: save });

  const pin = pinOf(root, name);
  const hit = selectedHit.value;
  const versions = (info?.hasPrevious || version !== Version.LATEST) && (
    <Select label="Version" options={VERSIONS} value={version} onChange={setVersion} />
  );
  return (
    <section class="tensor" aria-label="Tensor">
      <div class="row">
        <h2 class="row">
          <Path name={name} />
        </h2>
        <i class="grow whole" aria-busy={outdated}>
          {info &&
            `${formatType(info.dtype, info.shape)} · ${formatMoment(info.step, info.loop.value, info.updated)}${info.kept ? ", kept" : ""}`}
        </i>
        <IconButton
          icon="chart"
          label="Pin: plot over steps"
          keys="p"
          disabled={!pin && (!answering.value || readOnly.value)}
          pressed={!!pin && isPlotted(pin)}
          onClick={() => togglePlot(root, name)}
        />
        <IconButton icon="download" label="Download as .npy" keys="d" disabled={!info || !!lack} onClick={save} />
        <IconButton icon="grow" label="Enlarge" keys="m" pressed={large} onClick={onResize} />
      </div>
      <Tools source={wanted} info={info} />
      {error && (
        <div class="contents" aria-busy={outdated}>
          {children}
          <p class="muted">{error}</p>
          {versions}
        </div>
      )}
      {source && info?.summary && (
        <div class="contents" aria-busy={outdated}>
          {info.stale && (
            <p class="warning">
              From an earlier run{info.loop.case && " or iteration"}, since this one has not got there.
            </p>
          )}
          {info.ahead && <p class="warning">Ahead of the stop: this is what the run goes on to compute.</p>}
          {hit?.tensor === name && source.tensor.version === Version.LATEST && <BesideHit {...{ hit, info }} />}
          <SummaryLine summary={info.summary} />
          {lack ? (
            <p class="muted">{lack}</p>
          ) : info.summary.count > 1 ? (
            <>
              <Histogram source={source} />
              <Elements key={`${info.shape.join()} ${source.tensor.version}`} {...{ source, info, versions }} />
            </>
          ) : (
            <>
              {info.summary.count ? (
                <Element source={source} index={info.shape.map(() => 0)} />
              ) : (
                <p class="muted">It has no elements.</p>
              )}
              {versions}
            </>
          )}
        </div>
      )}
    </section>
  );
}
