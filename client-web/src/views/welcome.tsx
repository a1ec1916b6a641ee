// What stands in for the debugger until there is a token and a target.
import { attempt, tell } from "../state/actions";
import { address, changeAddress, grpcAddress, readOnly } from "../state/session";
import { IconButton } from "./controls";

function CommandLine({ text }: { text: string }) {
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    tell("Copied.");
  };
  return (
    <p class="command">
      <code>{text}</code>
      {isSecureContext && <IconButton icon="copy" label="Copy" onClick={() => attempt(copy())} />}
    </p>
  );
}

export function Welcome() {
  const server = `--server ${grpcAddress.value}`;
  return (
    <section class="welcome">
      <h1>Waiting for a target</h1>
      <p>Attach a model, a program file or a PyTorch script. It appears here, stopped before its first node.</p>
      <CommandLine text={`graphstep run model.onnx --input inputs.npz ${server}`} />
      <CommandLine text={`graphstep run program.json ${server}`} />
      <CommandLine text={`python -m graphstep ${server} train.py`} />
      {!readOnly.value && <p>Watchpoints that you add now will apply to it.</p>}
    </section>
  );
}

export function TokenForm() {
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    changeAddress({ token: (new FormData(event.target as HTMLFormElement).get("token") as string).trim() });
  };
  return (
    <main>
      <form class="welcome" onSubmit={onSubmit}>
        <h1>{address.value.token ? "The server refused this token" : "This address has no token"}</h1>
        <p>
          Open the whole address that <code>graphstep serve</code> printed, or paste its token.
        </p>
        <p class="row">
          <input name="token" type="password" aria-label="Token" autofocus required />
          <button class="primary">Connect</button>
        </p>
      </form>
    </main>
  );
}
