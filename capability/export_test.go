package capability

const EveryKey, EveryPolicyKey = everyKey, everyPolicyKey
