// What stands in for the debugger until there is a token and a target.
import { parsePasted } from "../state/address";
import { address, changeAddress, grpcAddress, readOnly, refusal, targets } from "../state/session";
import { Copyable } from "./copyable";
import { JobList } from "./targets";

function Missing() {
  return (
    <section class="welcome">
      <h1>This target is not on the server</h1>
      <p>It has been deleted, or forgotten to make room, or the address is of another server.</p>
      <div class="jobs">
        <JobList />
      </div>
      <button class="link" onClick={() => (address.value = { token: address.value.token })}>
        Go to your own latest target
      </button>
    </section>
  );
}

export function Welcome() {
  if (address.value.target) return <Missing />;
  const server = `--server ${grpcAddress.value}`;
  return (
    <section class="welcome">
      <h1>Waiting for a target</h1>
      <p>Attach a model, a program file or a PyTorch script. It appears here, stopped before its first node.</p>
      <Copyable text={`graphstep run model.onnx --input inputs.npz ${server}`} />
      <Copyable text={`graphstep run program.json ${server}`} />
      <Copyable text={`python -m graphstep ${server} train.py`} />
      {!readOnly.value && <p>Watchpoints that you add now will apply to it.</p>}
      {targets.value.length > 0 && (
        <>
          <h2>Other users have</h2>
          <div class="jobs">
            <JobList />
          </div>
        </>
      )}
    </section>
  );
}

export function TokenForm() {
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    changeAddress(parsePasted(new FormData(event.target as HTMLFormElement).get("token") as string));
  };
  return (
    <main>
      <form class="welcome" onSubmit={onSubmit}>
        <h1>{address.value.token ? "The server refused this token" : "This address has no token"}</h1>
        {address.value.token && <p class="error">It says: {refusal.value}.</p>}
        <p>Paste your token, or the whole address that graphstep printed when it started.</p>
        <p class="row">
          <input name="token" type="password" aria-label="Token" autofocus required />
          <button class="primary">Connect</button>
        </p>
      </form>
    </main>
  );
}
