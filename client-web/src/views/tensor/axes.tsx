// Picks what to show of each axis: all of it, or one index.
import { clamp, formatCount } from "../../format";
import type { Plane } from "../../tensor/plane";
import { IconButton } from "../controls";

interface Props {
  plane: Plane;
  /** For a view of two axes at most: the element whose index the others take. */
  implied: readonly number[] | undefined;
  /** Axes that the view lays out in a way of its own. */
  taken: readonly (number | undefined)[];
  onFix: (axis: number, index: number | undefined) => void;
  onTranspose: () => void;
}

export function Axes({ plane, implied, taken, onFix, onTranspose }: Props) {
  const { shape, axes, fixed, transposed } = plane;
  const pickable = [...shape.keys()].filter((axis) => shape[axis]! > 1 && !taken.includes(axis));
  if (pickable.length < (taken.length ? 1 : 2)) return null;
  const shown = taken.length ? [] : implied ? axes.slice(-2) : axes;
  const arrow = (axis: number) => (!shown.includes(axis) ? "=" : (axis === axes.at(-1)) === transposed ? "↓" : "→");
  return (
    <div class="row axes" role="group" aria-label="Axes">
      {pickable.map((axis) => (
        <label
          key={axis}
          class="axis-picker"
          title={`Axis ${axis} has ${formatCount(shape[axis]!)}. Give an index, or leave it empty for all.`}
        >
          <i>
            {axis}
            {arrow(axis)}
          </i>
          <input
            type="number"
            min={-1}
            max={shape[axis]! - 1}
            placeholder={shown.includes(axis) ? "all" : String(implied?.[axis] ?? "")}
            aria-label={`Axis ${axis}`}
            value={fixed[axis] ?? ""}
            onInput={({ currentTarget: { valueAsNumber: index } }) =>
              onFix(axis, index >= 0 ? clamp(Math.round(index), 0, shape[axis]! - 1) : undefined)
            }
          />
        </label>
      ))}
      <IconButton
        icon="swap"
        label="Swap rows and columns"
        pressed={transposed}
        disabled={shown.length < 2}
        onClick={onTranspose}
      />
    </div>
  );
}
