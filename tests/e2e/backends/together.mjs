/** Sets up several backends in one home. A request that names no route goes to the first. */
export const together = (backends) => ({
  ...backends[0],
  async setUp(context) {
    const all = await Promise.all(backends.map((backend) => backend.setUp(context)));
    return {
      path: all.flatMap(({ path }) => path ?? []),
      env: Object.assign({}, ...all.map(({ env }) => env)),
      config: Object.assign({}, ...all.map(({ config }) => config)),
    };
  },
});
