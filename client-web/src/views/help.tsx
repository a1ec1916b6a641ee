import { useRef } from "preact/hooks";
import { IconButton } from "./controls";
import { useKeys } from "./hooks";

const KEYS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  Run: {
    "F8 Ctrl+\\": "Continue or pause",
    "F10 Ctrl+'": "Step over",
    "F11 Ctrl+;": "Step into",
    "Shift+F11": "Step out",
    F9: "Next root",
    "Shift+F9": "Run steps",
    "Shift+F10": "Step back",
    "Ctrl+F9": "Go back steps",
    "Shift+F8": "Previous hit",
    c: "Show the current node",
  },
  Graph: {
    "/": "Search and outline",
    g: "Focus the graph",
    "↑ ↓ ← →": "Move the selection",
    Enter: "Open or fold a group",
    "+ - Ctrl+wheel": "Zoom",
    f: "Fit",
    Esc: "Select nothing",
  },
  Selection: {
    b: "Breakpoint",
    r: "Run to here",
    w: "Watch for NaN and Inf",
    W: "Watch for a condition",
    x: "Extract as a test case",
    a: "Add a watchpoint",
  },
  Tensor: {
    "n N": "Next or previous non-finite",
    "↑ ↓ ← →": "Move the element",
    "y Y": "Why: tensor or element",
    s: "Set its value",
    p: "Pin: plot over steps",
    d: "Download as .npy",
    m: "Enlarge",
  },
};

export function Help() {
  const dialog = useRef<HTMLDialogElement>(null);
  const open = () => dialog.current!.showModal();
  useKeys({ "?": open });
  return (
    <>
      <IconButton icon="help" label="Keys" keys="?" onClick={open} />
      <dialog ref={dialog} class="help" aria-label="Keys" onClick={() => dialog.current!.close()}>
        {Object.entries(KEYS).map(([title, keys]) => (
          <section key={title}>
            <h2>{title}</h2>
            {Object.entries(keys).map(([names, meaning]) => (
              <p key={names} class="row">
                <span class="grow">{meaning}</span>
                {names.split(" ").map((name) => (
                  <kbd key={name}>{name}</kbd>
                ))}
              </p>
            ))}
          </section>
        ))}
      </dialog>
    </>
  );
}
