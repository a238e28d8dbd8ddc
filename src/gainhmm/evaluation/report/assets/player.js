// The transport: it schedules clips of the decoded segments on the mixer's clock.
// A `frame` is a position in the recording, and a `clockFrame` is a time on that clock.

const toFrames = (seconds) => Math.round(seconds * sampleRate);
const START_DELAY_FRAMES = toFrames(0.05); // so that all sources of a clip are scheduled before it starts
const LOOKAHEAD_FRAMES = toFrames(3); // covers decoding, and the throttled timers of a hidden page
const MAX_CLIP_COUNT = 32; // bounds the queue when a loop is very short
const SCHEDULING_INTERVAL_MS = 100;
const OUTPUT_TIMEOUT_MS = 5000;
const IS_FIREFOX = "mozInnerScreenX" in window; // there, reading `outputLatency` may wait for the audio server

class Player {
  #mixer = null; // created by the first `play`, since it needs a user gesture
  #selection = [];
  #loop = null; // { start, end }, in frames
  #startFrame = 0; // the position while paused, or until the first clip starts
  #clips = []; // { frame, clockFrame, length, sources }, in order of time
  #cursor = null; // { frame, clockFrame, isBusy } of the next clip; null while paused
  #timer = null;
  #outputTimer = null;
  #onPause;

  constructor(onPause) { this.#onPause = onPause; }

  get isPlaying() { return this.#cursor !== null; }

  get time() { return this.#audibleFrame / sampleRate; }

  selectStreams(version, channelIndex) {
    this.#selection = [version, channelIndex];
    this.#mixer?.selectStreams(version, channelIndex);
  }

  play() {
    clearError();
    this.#mixer ??= new Mixer();
    this.#mixer.selectStreams(...this.#selection);
    const { context } = this.#mixer;
    context.resume();
    context.onstatechange = () => context.state === "running" && clearError();
    this.#outputTimer = setTimeout(() => {
      if (context.state !== "running") showError("The browser cannot open an audio output. Check the sound device.");
    }, OUTPUT_TIMEOUT_MS);
    this.#timer = setInterval(() => this.#updateQueue(), SCHEDULING_INTERVAL_MS);
    this.#scheduleFrom(this.#startFrame, 0);
  }

  pause() {
    this.#startFrame = this.#audibleFrame;
    this.#cursor = null;
    this.#truncateQueue(0);
    clearInterval(this.#timer);
    clearTimeout(this.#outputTimer);
    this.#mixer.context.onstatechange = null;
    this.#mixer.context.suspend();
    this.#onPause();
  }

  seek(time) {
    this.#startFrame = clamp(toFrames(time), 0, frameCount);
    if (this.isPlaying) this.#scheduleFrom(this.#startFrame, 0);
  }

  // `range` is [start, end] in seconds, or null. Playback inside the range continues without a gap.
  setLoop(range) {
    const [start, end] = (range ?? []).map((time) => Math.min(toFrames(time), frameCount));
    this.#loop = end > start ? { start, end } : null;
    if (!this.isPlaying) return;
    const clockFrame = this.#mixer.clockFrame + START_DELAY_FRAMES;
    this.#scheduleFrom(this.#getFrame(clockFrame), clockFrame);
  }

  get #audibleClockFrame() {
    const { context, clockFrame } = this.#mixer;
    return clockFrame - toFrames((IS_FIREFOX ? context.baseLatency : context.outputLatency) ?? 0);
  }

  get #audibleFrame() { return this.isPlaying ? this.#getFrame(this.#audibleClockFrame) : this.#startFrame; }

  #getFrame(clockFrame) {
    const clip = this.#clips.findLast((candidate) => candidate.clockFrame <= clockFrame) ?? this.#clips[0];
    return clip ? clip.frame + clamp(clockFrame - clip.clockFrame, 0, clip.length) : this.#startFrame;
  }

  // Cancel all audio from `clockFrame` on.
  #truncateQueue(clockFrame) {
    for (const clip of this.#clips) {
      if (clip.clockFrame + clip.length <= clockFrame) continue;
      clip.length = clockFrame - clip.clockFrame;
      for (const source of clip.sources) source.stop(clockFrame / sampleRate);
    }
    this.#clips = this.#clips.filter((clip) => clip.length > 0);
  }

  // Replace the audio from `clockFrame` on with the recording from `frame`. A past `clockFrame` starts it promptly.
  #scheduleFrom(frame, clockFrame) {
    this.#truncateQueue(clockFrame);
    this.#startFrame = frame;
    this.#cursor = { frame, clockFrame, isBusy: false };
    this.#updateQueue();
  }

  #updateQueue() {
    if (!this.#loop && this.#audibleFrame >= frameCount) return this.pause();
    while (this.#clips[1]?.clockFrame <= this.#audibleClockFrame) this.#clips.shift();
    const cursor = this.#cursor;
    if (cursor.isBusy) return;
    cursor.isBusy = true;
    this.#fillQueue(cursor).then(
      () => (cursor.isBusy = false),
      (error) => {
        if (cursor !== this.#cursor) return;
        this.pause();
        showError(`The audio cannot be decoded. The file is corrupt, or this browser lacks Opus in WebM. (${error})`);
      },
    );
  }

  async #fillQueue(cursor) {
    const mixer = this.#mixer;
    while (cursor.clockFrame < mixer.clockFrame + LOOKAHEAD_FRAMES && this.#clips.length < MAX_CLIP_COUNT) {
      const loop = this.#loop;
      const frame = loop && (cursor.frame < loop.start || cursor.frame >= loop.end) ? loop.start : cursor.frame;
      if (frame >= frameCount) return;
      const segmentIndex = Math.floor(frame / segmentFrameCount);
      const buffers = await mixer.loadSegment(segmentIndex);
      if (cursor !== this.#cursor) return;
      const length = Math.min((segmentIndex + 1) * segmentFrameCount, loop?.end ?? frameCount) - frame;
      const clockFrame = cursor.clockFrame > mixer.clockFrame ? cursor.clockFrame : mixer.clockFrame + START_DELAY_FRAMES;
      const sources = mixer.startSources(buffers, frame, clockFrame);
      for (const source of sources) source.stop((clockFrame + length) / sampleRate);
      this.#clips.push({ frame, clockFrame, length, sources });
      Object.assign(cursor, { frame: frame + length, clockFrame: clockFrame + length });
    }
  }
}
