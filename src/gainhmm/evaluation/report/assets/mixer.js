// The Web Audio graph. Every version and channel plays on one clock, and a selection only changes gains.

const VERSIONS = ["original", "denoised", "removed"];
const CROSSFADE_TIME_CONSTANT_S = 0.003; // long enough to prevent a click
const CACHED_SEGMENT_COUNT = 4; // the current and the next segment, and both ends of a loop
const { sampleRate, frameCount, segmentFrameCount, preRollFrameCount, groupCount, downmixGain } = data.audio;

// The gain from a channel group to the left (0) or right (1) output, for a value of `view.channelIndex`.
function getRoutingGain(groupIndex, outputIndex, channelIndex) {
  if (channelIndex > 0) return Number(groupIndex === channelIndex - 1);
  return groupCount === 2 ? Number(groupIndex === outputIndex) : downmixGain;
}

class Mixer {
  context = new AudioContext({ sampleRate });
  #segments = new Map(); // from an index to a promise of buffers, least recently used first
  #streams; // in the order of a segment's buffers

  constructor() {
    const merger = new ChannelMergerNode(this.context, { numberOfInputs: 2 });
    merger.connect(this.context.destination);
    const createGain = (outputIndex) => {
      const node = new GainNode(this.context, { gain: 0 });
      node.connect(merger, 0, outputIndex);
      return node;
    };
    this.#streams = VERSIONS.flatMap((version) =>
      Array.from({ length: groupCount }, (_, groupIndex) => ({ version, groupIndex, gains: [0, 1].map(createGain) })),
    );
    if (navigator.audioSession) navigator.audioSession.type = "playback"; // otherwise iOS's silent switch mutes it
  }

  get clockFrame() { return Math.round(this.context.currentTime * sampleRate); }

  selectStreams(selectedVersion, channelIndex) {
    const time = this.context.currentTime;
    for (const { version, groupIndex, gains } of this.#streams) {
      gains.forEach(({ gain }, outputIndex) => {
        const target = version === selectedVersion ? getRoutingGain(groupIndex, outputIndex, channelIndex) : 0;
        gain.setTargetAtTime(target, time, CROSSFADE_TIME_CONSTANT_S);
      });
    }
  }

  loadSegment(index) {
    const decodeFile = (base64) => this.context.decodeAudioData(decodeBase64(base64).buffer);
    const buffers =
      this.#segments.get(index) ?? Promise.all(getElement(`segment-${index}`).textContent.split(",").map(decodeFile));
    this.#segments.delete(index);
    this.#segments.set(index, buffers);
    if (this.#segments.size > CACHED_SEGMENT_COUNT) this.#segments.delete(this.#segments.keys().next().value);
    return buffers;
  }

  // Play a segment's `buffers` from the recording's `frame`, starting at `clockFrame`. Returns the source nodes.
  startSources(buffers, frame, clockFrame) {
    const offset = (frame % segmentFrameCount) + (frame < segmentFrameCount ? 0 : preRollFrameCount);
    return buffers.map((buffer, index) => {
      const source = new AudioBufferSourceNode(this.context, { buffer });
      for (const gain of this.#streams[index].gains) source.connect(gain);
      source.onended = () => source.disconnect();
      source.start(clockFrame / sampleRate, offset / sampleRate);
      return source;
    });
  }
}
