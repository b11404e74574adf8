import { note } from "./note.js";

export default note("plain", false);
