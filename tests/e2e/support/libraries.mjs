// The npm packages that scripts/lib.sh fetches for the scripted model.
import { createRequire } from "node:module";
import { join } from "node:path";
import { root } from "./hosts.mjs";

const require = createRequire(join(root, ".tools/model/package.json"));

export const { Ajv2020 } = require("ajv/dist/2020");
export const { imageSize } = require("image-size");
