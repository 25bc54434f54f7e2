# Names standin.py as a provider. The prices are made up, so that the caps have something to count.
providers:
  - name: stand-in
    api: openai
    base_url: http://127.0.0.1:8099/v1
    prices: {stand-in: {input_mtok: 2, output_mtok: 8}}
