"""Reports usage with nats-py, and tries the subject that it is given too."""

import asyncio
import os
import sys

import nats


async def main():
    errors = asyncio.Queue()
    client = await nats.connect(os.environ["SBX_NATS_URL"], error_cb=errors.put)
    await client.publish(os.environ["SBX_USAGE_SUBJECT"], b'{"tokens": 350, "cost_usd": 0.0035}')
    reply = await client.request(os.environ["SBX_USAGE_SUBJECT"], b'{"tokens": 1}', timeout=60, headers={"a": "b"})
    print(reply.data.decode())
    await client.publish(sys.argv[1], b'{"tokens": 999999}')
    print(await errors.get())
    await client.subscribe("usage.*")
    print(await errors.get())
    await client.close()


asyncio.run(main())
