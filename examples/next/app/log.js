import { useLayoutEffect, useRef } from "react";

/** Keeps to its end as it grows, unless the user has scrolled up. A new `questionId` brings it back there. */
export function Log({ questionId, children }) {
  const element = useRef();
  const before = useRef({ end: 0 });
  useLayoutEffect(() => {
    const log = element.current;
    const end = log.scrollHeight - log.clientHeight;
    const wasAtEnd = log.scrollTop >= Math.min(before.current.end, end) - 4;
    if (wasAtEnd || questionId !== before.current.questionId) log.scrollTop = end;
    before.current = { end, questionId };
  });
  return (
    <div role="log" ref={element}>
      {children}
    </div>
  );
}
