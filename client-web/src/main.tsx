import { render } from "preact";

render(<h1>graphstep</h1>, document.body);
