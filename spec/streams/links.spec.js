// These hold what lib/streams/piping/links.ts reads from inside Node, so they run on every version of it.
import { PassThrough, promises } from "node:stream";
import { expect } from "chai";
import { Minipass } from "minipass";
import { transform } from "through2";
import { linksFrom } from "../../dist/streams/piping/links.js";

const kindsFrom = (stream) => linksFrom(stream).map(({ kind }) => kind);

describe("the links of a stream", () => {
  it("say where it is piped, and which destinations it will end", () => {
    const source = new PassThrough();
    const outs = Array.from({ length: 4 }, () => new PassThrough());
    source.pipe(outs[0], { end: false });
    source.pipe(outs[1]);
    promises.pipeline(source, outs[2]);
    promises.pipeline(source, outs[3], { end: false });
    expect(linksFrom(source).map(({ to }) => to)).to.have.ordered.members(outs);
    expect(kindsFrom(source)).to.deep.equal(["shared", "pipe", "pipeline", "shared"]);
    source.unpipe(outs[0]);
    expect(kindsFrom(source)).to.deep.equal(["pipe", "pipeline", "shared"]);
  });

  it("take stdout for shared", () => {
    const source = new PassThrough();
    source.pipe(process.stdout);
    expect(kindsFrom(source)).to.deep.equal(["shared"]);
    source.unpipe();
  });

  it("take a destination for shared where they cannot tell", () => {
    const source = new PassThrough().once("end", function onend() {});
    source.pipe(new PassThrough(), { end: false });
    expect(kindsFrom(source)).to.deep.equal(["shared"]);
  });

  it("are seen on through2, and not on minipass", () => {
    const sources = [transform(), new Minipass()];
    for (const source of sources) source.pipe(new PassThrough());
    expect(sources.map(kindsFrom)).to.deep.equal([["pipe"], []]);
  });
});
