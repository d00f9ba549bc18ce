// Prints the milliseconds that importing a package takes, with nothing else imported before it.
import { createRequire } from "node:module";

const start = performance.now();
createRequire(`${process.env.PEERS_HOME}/js/`)(process.argv[2]);
console.log(String(performance.now() - start));
