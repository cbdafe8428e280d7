import { copilot } from "./backends/copilot.mjs";
import { scenarios } from "./scenarios/index.mjs";

scenarios("Copilot: shared scenarios", copilot);
