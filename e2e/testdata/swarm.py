"""Makes 40 calls at once through OpenAI's SDK, and prints how each ended."""

import asyncio

import openai


async def call(client):
    try:
        await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}], max_tokens=999)
        print(200, flush=True)
    except openai.APIStatusError as error:
        print(error.status_code, flush=True)


async def main():
    client = openai.AsyncOpenAI()
    await asyncio.gather(*(call(client) for _ in range(40)))


asyncio.run(main())
