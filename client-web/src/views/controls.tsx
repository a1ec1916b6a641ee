// Buttons and other small parts that every pane uses.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { NONFINITE, NONFINITE_NAMES } from "../draw";
import { countNonfinite, digitsToTell, formatCount, formatNumber, formatPercent } from "../format";
import type { Summary } from "../protocol";

const ICONS = {
  play: "M4.5 3v10l8-5z",
  pause: "M5.5 3v10M10.5 3v10",
  over: "M2.5 9a5.5 5.5 0 0 1 10.5-2M13.5 3.5V7.2H9.8M8 12v.5",
  into: "M8 2v7.5M4.8 6.5 8 9.7l3.2-3.2M8 13.2v.5",
  out: "M8 10V2.5M4.8 5.5 8 2.3l3.2 3.2M8 13.2v.5",
  root: "M2 8h8M7 4.5 10.5 8 7 11.5M13.5 3v10",
  steps: "M3 4l4 4-4 4M8.5 4l4 4-4 4",
  back: "M13.5 9A5.5 5.5 0 0 0 3 7M2.5 3.5V7.2H6.2M8 12v.5",
  rewind: "M13 4 9 8l4 4M7.5 4l-4 4 4 4",
  hit: "M5 4.5 8.5 8 5 11.5 1.5 8zM14 4.5 10.5 8l3.5 3.5",
  clock: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM8 5v3l2 1.5",
  close: "M4 4l8 8M12 4l-8 8",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  more: "M3 8h.3M8 8h.3M13 8h.3",
  theme: "M13.5 9.5a6 6 0 1 1-7-7 5 5 0 0 0 7 7z",
  help: "M5.5 5.5a2.5 2.5 0 1 1 3.7 2.2C8.4 8.2 8 8.7 8 10M8 13v.2",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  fold: "M4.5 2.5 8 6l3.5-3.5M4.5 13.5 8 10l3.5 3.5",
  grow: "M9.5 2.5h4v4M13.5 2.5 9 7M6.5 13.5h-4v-4M2.5 13.5 7 9",
  chart: "M2 13.5h12M2.5 10.5l3-5 3 3.5 5-6.5",
  download: "M8 2.5V10M4.8 7 8 10.2 11.2 7M3 13.5h10",
  again: "M13 8a5 5 0 1 1-1.5-3.5M12.5 2v3h-3",
  edit: "M3 13l.7-3L11 2.7 13.3 5 6 12.3z",
  swap: "M3 13V5h9M9.5 2.5 12 5 9.5 7.5M1 10.5l2 2.5 2-2.5",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  down: "M3.5 6 8 10.5 12.5 6",
  share: "M6.5 9.5l3-3M7 4.5l1.3-1.3a2.8 2.8 0 0 1 4.5 4.5L11.5 9M9 11.5l-1.3 1.3a2.8 2.8 0 0 1-4.5-4.5L4.5 7",
  copy: "M5.5 5.5h8v8h-8zM10.5 3v-.5h-8v8H3",
} as const;

export function Icon({ name }: { name: keyof typeof ICONS }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

/** A name that is cut at its start when there is no room for it. */
export function Path({ name, class: extra = "" }: { name: string; class?: string }) {
  return (
    <span class={`cut path ${extra}`} title={name}>
      <bdi>{name}</bdi>
    </span>
  );
}

interface IconButtonProps {
  icon: keyof typeof ICONS;
  label: string;
  keys?: string;
  disabled?: boolean;
  pressed?: boolean;
  onClick: () => void;
}

export function IconButton({ icon, label, keys, disabled, pressed, onClick }: IconButtonProps) {
  const title = keys ? `${label} (${keys})` : label;
  return (
    <button
      type="button"
      class="tool"
      title={title}
      aria-label={label}
      aria-pressed={pressed}
      {...{ disabled, onClick }}
    >
      <Icon name={icon} />
    </button>
  );
}

interface ChoiceProps<T> {
  label: string;
  options: readonly (readonly [value: T, text: string])[];
  value: T;
  onChange: (value: T) => void;
}

/** A row of buttons of which one is pressed. */
export function Segments<T>({ label, options, value, onChange }: ChoiceProps<T>) {
  return (
    <div class="segments" role="group" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={text} aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </div>
  );
}

export function Select<T>({ label, options, value, onChange }: ChoiceProps<T>) {
  return (
    <select
      aria-label={label}
      title={label}
      onChange={(event) => onChange(options[event.currentTarget.selectedIndex]![0])}
    >
      {options.map(([option, text]) => (
        <option key={String(option)} selected={option === value}>
          {text}
        </option>
      ))}
    </select>
  );
}

interface PopupProps {
  x: number;
  y: number;
  onClose: () => void;
  children: ComponentChildren;
}

/** A menu of buttons at a point of the window. It closes on a choice, on Escape and on a click elsewhere. */
export function Popup({ x, y, onClose, children }: PopupProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current!;
    element.showModal();
    element.style.left = `${Math.min(x, innerWidth - element.offsetWidth - 8)}px`;
    element.style.top = `${Math.min(y, innerHeight - element.offsetHeight - 8)}px`;
  }, [x, y]);
  const onKeyDown = ({ key }: KeyboardEvent) => {
    const buttons: Element[] = [...dialog.current!.querySelectorAll("button:enabled")];
    const step = key === "ArrowDown" ? 1 : key === "ArrowUp" ? -1 : 0;
    (
      buttons.at((buttons.indexOf(document.activeElement!) + step) % buttons.length) as HTMLElement | undefined
    )?.focus();
  };
  return (
    <dialog ref={dialog} class="popup" onClickCapture={() => dialog.current!.close()} {...{ onClose, onKeyDown }}>
      {children}
    </dialog>
  );
}

export function Menu({
  label,
  text,
  children,
}: {
  label: string;
  text?: ComponentChildren;
  children: ComponentChildren;
}) {
  const [anchor, setAnchor] = useState<DOMRect>();
  return (
    <>
      <button
        class={text ? "quiet" : "tool"}
        title={label}
        aria-label={label}
        aria-haspopup="menu"
        onClick={(event) => setAnchor(event.currentTarget.getBoundingClientRect())}
      >
        {text}
        <Icon name={text ? "down" : "more"} />
      </button>
      {anchor && (
        <Popup x={anchor.left} y={anchor.bottom + 4} onClose={() => setAnchor(undefined)}>
          {children}
        </Popup>
      )}
    </>
  );
}

/** A badge for each kind of non-finite element that there is. */
export function Troubles({ summary, most }: { summary: Summary | undefined; most?: number }) {
  return (
    <>
      {NONFINITE.filter((kind) => summary?.[kind])
        .slice(0, most)
        .map((kind) => (
          <span key={kind} class={`badge ${kind}`}>
            {formatCount(summary![kind])} {NONFINITE_NAMES[kind]}
          </span>
        ))}
    </>
  );
}

export function SummaryLine({ summary }: { summary: Summary }) {
  const finite = Number(summary.count) > countNonfinite(summary);
  const digits = digitsToTell([summary.min, summary.max]);
  return (
    <p class="summary">
      <Troubles summary={summary} />
      {finite &&
        (["min", "max", "mean", "std"] as const)
          .filter((name) => !Number.isNaN(summary[name]))
          .map((name) => (
            <span key={name}>
              <i>{name}</i> {formatNumber(summary[name], name === "std" ? 4 : digits)}
            </span>
          ))}
      {summary.zeros > 0 && (
        <span>
          <i>zeros</i> {formatPercent(Number(summary.zeros) / Number(summary.count))}
        </span>
      )}
    </p>
  );
}

export function Unsure() {
  return (
    <span class="badge unsure" title="The true origin may lie elsewhere.">
      unsure
    </span>
  );
}
