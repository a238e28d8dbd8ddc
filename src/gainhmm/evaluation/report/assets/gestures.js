// Translates clicks, drags, pinches and the wheel on the plots into three callbacks:
//   onHover({ fraction, height } or null), onSeek(time), and onPan(time, fraction, span) as for `view.alignTime`.

const DRAG_THRESHOLD_PX = 5; // a press that moves less is a click
const MIN_PINCH_DISTANCE_PX = 20;
const WHEEL_DELTA_PER_OCTAVE = 100;

function bindGestures(plots, { onHover, onSeek, onPan }) {
  const pointers = new Map(); // the pressed pointers' last events, by ID; a pinch may span two plots
  let gesture = null; // { x, distance, time, span } when the pointer count last changed
  let isClick = false;

  function getFraction(x) {
    const box = plots[0].getBoundingClientRect();
    return clamp((x - box.left) / box.width, 0, 1);
  }

  function measurePointers() {
    const [first, second = first] = pointers.values();
    const distance = Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY);
    return { x: (first.clientX + second.clientX) / 2, distance: Math.max(distance, MIN_PINCH_DISTANCE_PX) };
  }

  function startGesture() {
    const measurement = pointers.size ? measurePointers() : null;
    gesture = measurement && { ...measurement, time: view.getTime(getFraction(measurement.x)), span: view.span };
  }

  function reportHover(event) {
    const plot = event.currentTarget;
    const box = plot.getBoundingClientRect();
    const height = "version" in plot.parentNode.dataset ? clamp((box.bottom - event.clientY) / box.height, 0, 1) : null;
    onHover({ fraction: getFraction(event.clientX), height });
  }

  function handlePress(event) {
    if (event.button) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    isClick = pointers.size === 1;
    startGesture();
    reportHover(event);
  }

  function handleMove(event) {
    reportHover(event);
    if (!pointers.has(event.pointerId)) return;
    pointers.set(event.pointerId, event);
    const { x, distance } = measurePointers();
    isClick &&= Math.abs(x - gesture.x) <= DRAG_THRESHOLD_PX;
    if (isClick) return;
    // A finger never scrubs, because it may be the first of a pinch.
    if (event.pointerType !== "touch" && view.span >= data.duration) onSeek(view.getTime(getFraction(x)));
    else onPan(gesture.time, getFraction(x), (gesture.span * gesture.distance) / distance);
  }

  function handleRelease(event) {
    if (!pointers.delete(event.pointerId)) return;
    if (isClick && event.type === "pointerup") onSeek(view.getTime(getFraction(event.clientX)));
    startGesture();
  }

  function handleWheel(event) {
    const isZoom = event.ctrlKey || event.metaKey; // a pinch on a trackpad also arrives as this
    if (!isZoom && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    const fraction = getFraction(event.clientX);
    const time = view.getTime(fraction);
    if (isZoom) onPan(time, fraction, view.span * 2 ** clamp(event.deltaY / WHEEL_DELTA_PER_OCTAVE, -1, 1));
    else onPan(time, fraction - event.deltaX / event.currentTarget.clientWidth, view.span);
  }

  for (const plot of plots) {
    plot.onpointerdown = handlePress;
    plot.onpointermove = handleMove;
    plot.onpointerup = plot.onpointercancel = handleRelease;
    plot.onpointerleave = () => onHover(null);
    plot.onwheel = handleWheel;
  }
}
