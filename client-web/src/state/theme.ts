// Light or dark, and the style sheet's colours for the views that draw on a canvas.
import { effect, signal } from "@preact/signals";

const COLORS = [
  ...["canvas", "panel", "card", "group", "line", "wire", "text", "muted", "accent", "here", "trail", "good", "shared"],
  ...["nan", "posinf", "neginf", "on-color", "cold", "neutral", "warm", "font", "mono"],
  ...["op-weights", "op-activation", "op-reduction", "op-shape", "op-control", "op-other"],
] as const;

export type Palette = Readonly<Record<(typeof COLORS)[number], string>>;

const STORAGE_KEY = "graphstep-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const preferred = () => localStorage.getItem(STORAGE_KEY) ?? (system.matches ? "dark" : "light");

export const theme = signal(preferred());
export const palette = signal({} as Palette);

system.addEventListener("change", () => (theme.value = preferred()));
effect(() => {
  document.documentElement.dataset.theme = theme.value;
  const style = getComputedStyle(document.documentElement);
  palette.value = Object.fromEntries(
    COLORS.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]),
  ) as Palette;
});

export function toggleTheme(): void {
  theme.value = theme.value === "dark" ? "light" : "dark";
  localStorage.setItem(STORAGE_KEY, theme.value);
}
