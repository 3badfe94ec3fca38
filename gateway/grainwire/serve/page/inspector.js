// One grain, from the board's own bytes to the signature that covers it.

import { say } from "./actions.js";
import { download, get } from "./api.js";
import { dissection, fields, hashCheck } from "./dissection.js";
import { el } from "./dom.js";
import { clipped, gist, moment, plural } from "./format.js";
import { live } from "./live.js";
import { facts, grainLink, heading, notice, pill, prose } from "./parts.js";
import { href } from "./route.js";

const step = (title, badge, ...content) =>
  el("section.card.step", el("div.title", el("h2", title), badge), ...content);

async function bytesStep(title, about, held, before) {
  const onclick = () =>
    download(`${held.content_address}.grain`, `grains/${held.content_address}/raw`).catch((error) =>
      say(error.message, "problem"),
    );
  const save = el("button.link", { onclick }, "Save");
  const address = el(
    "p",
    el("span.mono", held.content_address),
    ` · ${plural(held.size, "byte")} · `,
    save,
  );
  return step(
    title,
    await hashCheck(held),
    about && el("p.muted", about),
    address,
    dissection(held, before),
  );
}

function sealStep({ seal }) {
  if (!seal) {
    const when =
      "It is committed to disk. The gateway seals readings together: each hour, at 32,768 readings, and when it stops.";
    return step("The seal", pill("Not sealed yet"), el("p.muted", when));
  }
  const about = seal.intact
    ? "Checked just now: what is stored gives this digest, the audit chain holds it, and the signature is the gateway's."
    : "What is stored is not what the audit chain signed. Run `grainwire verify`, and restore from a backup.";
  return step(
    "The seal",
    seal.intact ? pill("Intact", "good") : pill("Broken", "problem"),
    el("p.muted", prose(about)),
    fields({
      covers: seal.subject.startsWith("segment")
        ? `${plural(seal.covers, "reading")}, as ${seal.subject}`
        : "this grain",
      "audit entry": `${seal.entry}, of ${moment(seal.time_ms)}`,
      digest: el("span.mono", seal.digest),
      "signed by": el("span.mono", seal.signer),
      signature: el("span.mono", seal.signature ?? "none"),
    }),
  );
}

function provenanceStep({ content_address, provenance, history, board }) {
  const known = new Map(provenance.map((one) => [one.content_address, one]));
  const seen = new Set();
  const branch = (address) => {
    const one = known.get(address);
    const sources = seen.has(address) ? [] : (one?.sources ?? []);
    seen.add(address);
    const kind =
      address === board?.content_address
        ? "before the upgrade"
        : one && (one.type ?? "not in this store");
    const line = el("p", grainLink(address), " ", kind && pill(kind), " ", one?.text);
    return el("li", line, sources.length > 0 && el("ul", sources.map(branch)));
  };
  const versions = history.map((one) =>
    el("li", one === content_address ? el("b.mono", one.slice(0, 12)) : grainLink(one)),
  );
  return step(
    "Provenance",
    el("a", { href: href(`goals/${content_address}`) }, "Trace it"),
    el(
      "p.muted",
      provenance.length > 1
        ? "This grain, and beneath it all that it was derived from."
        : "It names no source.",
    ),
    el("ul.tree", branch(content_address)),
    history.length > 1 && [el("h3", "Its versions, oldest first"), el("ol", versions)],
  );
}

export async function inspect(view, address, signal) {
  view.append(el("p", el("a", { href: href("grains") }, "‹ All grains")));
  const found = await get(`grains/${encodeURIComponent(address)}/inspection`, {}, signal);
  const { grain, board, state } = found;
  const context = grain.context ?? {};
  const text = (value) => (value == null ? null : String(value));
  const ended = state.contradicted
    ? "This grain was contradicted."
    : state.superseded_by && "A newer grain supersedes this one.";
  const isImported =
    live.status?.devices.some((one) => one.link === "file" && one.name === context["gw:device"]) &&
    grain.structural_tags?.includes("imported");
  const origin = isImported
    ? ["The imported reading", "As it was made from a file."]
    : ["The board's bytes", "Exactly the grain that the board recorded."];
  const steps = board
    ? [
        bytesStep(...origin, board),
        bytesStep(
          "The upgraded grain",
          "What queries return. The marked fields are the gateway's.",
          found,
          board.grain,
        ),
      ]
    : [bytesStep("The grain", null, found)];
  view.append(
    heading(clipped(gist(grain), 140)),
    facts([
      ["Type", grain.type],
      ["Time", moment(grain.created_at, 23)],
      ["Device", text(context["gw:device"])],
      ["Sensor", text(grain.observer_id)],
      ["Clock", text(context["gw:clock"])],
      ["Signed by", state.signer],
    ]),
    ...(ended ? [notice({ level: "warning", text: ended })] : []),
    ...(await Promise.all(steps)),
    sealStep(found),
    provenanceStep(found),
  );
}
