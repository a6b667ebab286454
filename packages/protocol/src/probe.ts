/** How the isolation probe ends once it has made all its attempts: `vsock` if it could create such a socket. */
export const PROBE_EXIT = { done: 0, vsock: 40 } as const;
