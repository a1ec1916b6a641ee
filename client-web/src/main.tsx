import { render } from "preact";
import { startGraphs } from "./state/graphs";
import { startSelection } from "./state/selection";
import { startSession } from "./state/session";
import { App } from "./views/app";

startSession();
startGraphs();
startSelection();
render(<App />, document.body);
