import { note } from "./note.js";

export default note("hooked", true);
