openapi: 3.0.3
info:
  title: sbx
  version: "1"
  description: |
    The HTTP API of `sbx serve` and `sbx scheduler`: submit batches of jobs, follow them, and fetch their results.

    ## Submit a batch

    Set `TOKEN` to what `sbx token user NAME` prints on the server, and `URL` to the address that it names.

    ```sh
    api() { curl -sS --fail-with-body -H "Authorization: Bearer $TOKEN" "$@"; }

    capability=$(jq -cn '{sandbox_tier: "seccomp", filesystem_config: {mode: "read_only"}, resource_limits: {
      max_memory_mb: 512, max_cpu_seconds: 30, timeout_seconds: 60, max_pids: 256, max_output_bytes: 262144,
      max_disk_mb: 1024, cpu_shares: 100, max_cost_usd: 0.1, max_tokens: 100000}}')
    cat > jobs.jsonl <<END
    {"id": "hello", "shell": "echo hello", "expect_stdout": "hello", "capability": $capability}
    {"id": "date", "shell": "date > now.txt", "artifacts": ["now.txt"], "capability": $capability}
    END

    key=$(sha256sum < jobs.jsonl | cut -c1-64)
    id=$(api -X PUT "$URL/v1/batches/$(openssl rand -hex 6)" \
      -F "submission={\"settings\": {\"name\": \"demo\"}, \"key\": \"$key\"};type=application/json" \
      -F "jobs=@jobs.jsonl;type=application/jsonl" | jq -r .id)

    api "$URL/v1/batches/$id?wait=30s"    # repeat until it has finished_at
    api "$URL/v1/batches/$id/results"
    api "$URL/v1/jobs/$id-1/artifacts/0"
    ```

    ## Where it is served

    | Listener | Credential | Operations |
    | --- | --- | --- |
    | The address in `--listen` | A user token | All but those marked `x-private` |
    | The Unix socket `DATA_DIR/sockets/server` | None: only the directory's owner can open it | All |

    The address has TLS unless it is only for loopback and the server was given no certificate. For a generated
    certificate, give curl `--cacert` with a copy of `DATA_DIR/ca.pem`. For the socket, write
    `curl --unix-socket DATA_DIR/sockets/server http://sbx/v1/tokens`.

    Every user token may read, cancel and delete every batch.

    ## Conventions

    - Success is always 200. A failure has a `Problem` as its body. An unknown path or method is 404.
    - An unknown key in a request's JSON is an error, since it could be a restriction. An unknown query parameter is ignored.
    - `application/jsonl` is one JSON value a line. Its schema here is an array, whose items are the lines.
    - If a response fails after it has begun, the server breaks the connection.
    - Sizes in MB are MiB. Money is in US dollars, rounded to millionths.

servers:
  - url: http://127.0.0.1:7420
    description: The default of `sbx serve`.

security:
  - userToken: []

tags:
  - {name: batches, description: Submit and steer batches.}
  - {name: results, description: What jobs have produced.}
  - {name: workers, description: The fleet.}
  - {name: tokens, description: Only on the data directory's private socket.}

paths:
  /v1/batches:
    get:
      operationId: listBatches
      tags: [batches]
      summary: List all batches, newest first
      responses:
        "200":
          description: The batches.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Batch"}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/batches/{batch}:
    put:
      operationId: submitBatch
      tags: [batches]
      summary: Submit a batch, or resume one
      description: |
        Stores all the jobs or none, and answers without waiting for them to run.

        | The store has | The answer |
        | --- | --- |
        | This id, with the same `key` | That batch, so the request can be repeated |
        | This id, with another `key` | 409 |
        | An unfinished batch with this `key` that is not cancelled, and `new` is not set | That batch, **under its own id** |
        | None of these | A new batch |

        Only a new batch takes the request's jobs, settings and `env`. Go on with the `id` in the answer.
        A request that resumed a batch makes a new one if it is repeated after that batch has finished.
      parameters:
        - name: batch
          in: path
          required: true
          description: The id for the batch. Choose it at random.
          schema: {$ref: "#/components/schemas/BatchID"}
      requestBody:
        required: true
        description: The parts must come in the order `submission`, `upload`, `jobs`. The server ignores their content types.
        content:
          multipart/form-data:
            schema:
              type: object
              additionalProperties: false
              required: [submission, jobs]
              properties:
                submission: {$ref: "#/components/schemas/Submission"}
                upload:
                  type: array
                  description: |
                    One part for each archive that a job's `uploads` name. Its file name is its SHA-256:
                    `tar -cf data.tar -C data .`, then `-F "upload=@data.tar;filename=$SHA256"`.
                  items: {type: string, format: binary}
                jobs:
                  type: array
                  description: Exactly one part, the last.
                  minItems: 1
                  maxItems: 1
                  items:
                    type: array
                    description: One job a line, of at most 64 MiB, with no empty lines. Jobs with the same `id` must stand together, with `sample` rising.
                    minItems: 1
                    items: {$ref: "#/components/schemas/Job"}
            encoding:
              submission: {contentType: application/json}
              upload: {contentType: application/octet-stream}
              jobs: {contentType: application/jsonl}
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "400":
          description: |
            The id, a part or a job is not valid; the message counts jobs from 1. That includes a restriction that cannot
            be enforced, a job whose caps exceed the batch's budget, and a batch with more than 256 distinct `needs`.
          content: &problem
            application/json:
              schema: {$ref: "#/components/schemas/Problem"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {description: The batch was deleted during the request., content: *problem}
        "409": {description: A batch has this id and another `key`., content: *problem}
        "429": {$ref: "#/components/responses/TooManyBatches"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/Full"}
    get:
      operationId: getBatch
      tags: [batches]
      summary: Get a batch's status, or wait for it to finish
      parameters:
        - $ref: "#/components/parameters/Batch"
        - name: wait
          in: query
          description: Answer when the batch has finished or this time has passed. It needs a unit, and more than 30s counts as 30s.
          schema: {type: string}
          example: 1.5s
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "400": {description: "`wait` is not a length of time.", content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoBatch"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: removeBatch
      tags: [batches]
      summary: Delete a batch with its results, logs and artifacts
      description: Give the id if you might repeat the request. A name then stands for the next older batch that has it.
      parameters:
        - $ref: "#/components/parameters/Batch"
        - name: force
          in: query
          description: If exactly `true`, an unfinished batch is cancelled first.
          schema: {type: boolean, default: false}
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoBatch"}
        "409":
          description: The batch is unfinished or changed during the request, or several ids have this prefix.
          content: *problem
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/NotCancelledYet"}
        "507": {$ref: "#/components/responses/Full"}

  /v1/batches/{batch}/cancel:
    post:
      operationId: cancelBatch
      tags: [batches]
      summary: Cancel the jobs that have no result
      description: Answers once they have the status `cancelled`. Their workers kill those that run. It can be repeated.
      parameters:
        - $ref: "#/components/parameters/Batch"
        - $ref: "#/components/parameters/OnlyJob"
      responses:
        "200":
          description: What the request did.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Cancellation"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoBatchOrJob"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/NotCancelledYet"}
        "507": {$ref: "#/components/responses/Full"}

  /v1/batches/{batch}/retry:
    post:
      operationId: retryBatch
      tags: [batches]
      summary: Run again the jobs of a finished batch that have no verdict
      description: |
        Those are the jobs with the status `cancelled`, `skipped` or `error`. Their new results replace the old.
        Nothing starts, and the batch's `retries` does not rise, if there are none or a retry is under way with the same budget.
      parameters:
        - $ref: "#/components/parameters/Batch"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Retry"}
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "400": {description: The body or its budget is not valid., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoBatch"}
        "409":
          description: The batch is unfinished, its budget leaves no room for a job, or several ids have this prefix.
          content: *problem
        "429": {$ref: "#/components/responses/TooManyBatches"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/Full"}

  /v1/batches/{batch}/results:
    get:
      operationId: listResults
      tags: [results]
      summary: Stream the results that a batch has so far
      description: In input order. It leaves out the jobs that have no result, and does not wait for them.
      parameters:
        - $ref: "#/components/parameters/Batch"
        - $ref: "#/components/parameters/OnlyJob"
        - name: after
          in: query
          description: Start after this job, to go on from a stream that broke.
          schema: {$ref: "#/components/schemas/JobID"}
      responses:
        "200":
          description: One result a line. The body is empty if there is none.
          content:
            application/jsonl:
              schema: {type: array, items: {$ref: "#/components/schemas/Result"}}
        "400": {description: "`after` is no `job_id` of this batch.", content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoBatchOrJob"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/batches/{batch}/samples:
    get:
      operationId: listSamples
      tags: [results]
      summary: Find the job_id of each sample of a job
      parameters:
        - $ref: "#/components/parameters/Batch"
        - name: job
          in: query
          required: true
          description: The job's `id`, or the `job_id` of one sample.
          schema: {type: string}
      responses:
        "200":
          description: The samples, in input order, whether or not they have run.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Sample"}}
        "400": {description: "`job` is missing.", content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoBatchOrJob"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/jobs/{job}/logs:
    get:
      operationId: getLogs
      tags: [results]
      summary: Get a page of a job's output, byte for byte
      description: |
        To follow a job, repeat the request with each page's `cursor` until `ended` is set and `more` is not.
        Once an attempt has reported a result, one page holds all that was kept of both streams, whatever the cursor.
      parameters:
        - $ref: "#/components/parameters/Job"
        - name: cursor
          in: query
          description: That of the previous page.
          schema: {type: integer, format: int64, minimum: 0, default: 0}
      responses:
        "200":
          description: The page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/LogPage"}
        "400": {description: "`cursor` is not a whole number from 0 up.", content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {description: No job has this `job_id`., content: *problem}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/jobs/{job}/artifacts/{n}:
    get:
      operationId: getArtifact
      tags: [results]
      summary: Download a file that a job left behind
      parameters:
        - $ref: "#/components/parameters/Job"
        - name: "n"
          in: path
          required: true
          description: The file's place in the result's `artifacts`, from 0.
          schema: {type: integer, minimum: 0}
      responses:
        "200":
          description: The file's content. The result has its name, size and SHA-256.
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {description: "There is no such job, or it has no such artifact.", content: *problem}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/workers:
    get:
      operationId: listWorkers
      tags: [workers]
      summary: List the live workers, by name
      responses:
        "200":
          description: The workers that were heard from in the last five seconds.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Worker"}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /metrics:
    get:
      operationId: getMetrics
      tags: [workers]
      summary: Read the metrics of the fleet
      responses:
        "200":
          description: In Prometheus's text format. See telemetry.md.
          content:
            text/plain:
              schema: {type: string}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {description: No server is running on the data directory., content: *problem}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/tokens:
    get:
      operationId: listTokens
      tags: [tokens]
      summary: List the valid tokens, by name
      description: Only on the private socket.
      x-private: true
      security: []
      responses:
        "200":
          description: The tokens, without their secrets.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Grant"}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/OperatorOnly"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: issueToken
      tags: [tokens]
      summary: Issue a token
      description: Only on the private socket. Each request issues another, also under a name that is in use.
      x-private: true
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/TokenRequest"}
      responses:
        "200":
          description: The token. The server cannot show it again.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/IssuedToken"}
        "400": {description: "The body, the name or the role is not valid.", content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/OperatorOnly"}
        "409":
          description: No server runs on the data directory, or the role is not `user` and the broker is the operator's own.
          content: *problem
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/Full"}

  /v1/tokens/{name}:
    delete:
      operationId: revokeTokens
      tags: [tokens]
      summary: Revoke every token that has a name
      description: Only on the private socket. Every scheduler refuses them from the next request on, and their workers are cut off.
      x-private: true
      security: []
      parameters:
        - name: name
          in: path
          required: true
          description: The name under which they were issued.
          schema: {$ref: "#/components/schemas/TokenName"}
      responses:
        "200":
          description: What the request did.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Revocation"}
        "400": {description: That is not a name for a token., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/OperatorOnly"}
        "404": {description: No token has the name., content: *problem}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

components:
  securitySchemes:
    userToken:
      type: http
      scheme: bearer
      description: The whole word that `sbx token user NAME` prints. It starts with `sbx_user_`. The private socket needs none.

  parameters:
    Batch:
      name: batch
      in: path
      required: true
      description: The batch's id, a unique prefix of that, or its name, which stands for the newest batch that has it.
      schema: {type: string}
    Job:
      name: job
      in: path
      required: true
      description: A `job_id`, not the `id` that the job was submitted with.
      schema: {$ref: "#/components/schemas/JobID"}
    OnlyJob:
      name: job
      in: query
      description: Only the samples of the job with this `id`, or the one sample with this `job_id`.
      schema: {type: string}

  responses:
    Batch:
      description: The batch's status.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Batch"}
    Unauthorized:
      description: The token is missing, wrong or revoked. Never on the private socket.
      headers:
        WWW-Authenticate:
          required: true
          schema: {type: string, enum: [Bearer]}
      content: *problem
    Forbidden: {description: The token is not a user token., content: *problem}
    OperatorOnly: {description: The request did not come through the private socket. No token opens this route., content: *problem}
    NoBatch: {description: There is no such batch., content: *problem}
    NoBatchOrJob: {description: "There is no such batch, or it has no such job.", content: *problem}
    Ambiguous: {description: Several batches have an id with this prefix., content: *problem}
    TooManyBatches:
      description: The unfinished batches would have more than 1000 queues. A batch has one for each of its `needs`.
      content: *problem
    Fault: {description: The server or its store has a fault., content: *problem}
    Unavailable: {description: The store does not answer. Try again., content: *problem}
    NotCancelledYet:
      description: The store does not answer, or the cancellation is stored but was not carried out within 30 seconds. Try again.
      content: *problem
    Full: {description: The store is short of space., content: *problem}

  schemas:
    # Names and words

    BatchID:
      type: string
      pattern: "^[0-9a-f]{12}$"
      example: ced8e8555b1d
    JobID:
      type: string
      description: One sample of one job. It is the batch's id, a hyphen, and the job's line in the submission, from 0.
      pattern: "^[0-9a-f]{12}-(0|[1-9][0-9]*)$"
      example: ced8e8555b1d-0
    SHA256:
      type: string
      pattern: "^[0-9a-f]{64}$"
    TokenName:
      type: string
      description: Several tokens may share one, and are revoked together.
      pattern: "^[A-Za-z0-9][A-Za-z0-9@._+-]{0,63}$"
      example: ada
    Role:
      type: string
      description: A `user` token opens this API. The others open the broker, to run jobs or to use `usage.*`.
      enum: [user, worker, usage]
    Tier:
      type: string
      description: An isolation back end. `/v1/workers` shows which are on offer; a job that needs another waits.
      enum: [seccomp, gvisor, firecracker, container, hyperlight, azure, landlock, process, auto]
    Status:
      type: string
      description: |
        | Status | Meaning | Score |
        | --- | --- | --- |
        | `completed` | Exit code 0, and `expect_stdout` was printed | 1 |
        | `failed` | Any other end of the job's own making | 0 |
        | `timeout` | The wall clock ran out | 0 |
        | `killed` | It passed the limit in `limit` | 0 |
        | `denied` | It was refused before it ran | 0 |
        | `cancelled` | By a user | null |
        | `skipped` | The batch's budget ran out first | null |
        | `error` | Not the job's doing | null |
      enum: [completed, failed, timeout, killed, denied, cancelled, skipped, error]

    # Requests

    Submission:
      type: object
      description: At most 512 KiB of JSON.
      additionalProperties: false
      required: [key]
      properties:
        settings: {$ref: "#/components/schemas/Settings"}
        key:
          description: |
            Identifies the content, so that submitting it again resumes the batch. The server only compares keys, so hash
            all that makes this batch differ from another.
          allOf: [$ref: "#/components/schemas/SHA256"]
        new: {type: boolean, description: Make a new batch even if an unfinished one has this key.}
        env:
          type: object
          description: The variables that jobs with the `read_env` permission may inherit. They are stored with the batch.
          additionalProperties: {type: string}
        local: {type: boolean, description: For a command that runs a worker of its own. The fleet's workers leave the batch alone. Refused with a token.}
        path: {type: string, description: "With `local`, that worker's `PATH`."}
      example:
        settings: {name: demo}
        key: 5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03
    Settings:
      type: object
      additionalProperties: false
      properties:
        name: {type: string, description: One line of at most 255 bytes. It need not be unique.}
        budget: {$ref: "#/components/schemas/Budget"}
        priority: {type: integer, minimum: -1000000, maximum: 1000000, description: Higher goes first. The default is 0.}
        max_running: {type: integer, minimum: 0, maximum: 1000000, description: The most jobs that run at once. 0 is no cap.}
    Budget:
      type: object
      description: |
        What a whole batch may spend. A cap that is 0 or left out is none. A job starts only if all of its own
        `max_cost_usd` and `max_tokens` fit in what is left, and is `skipped` if they never can.
      additionalProperties: false
      properties:
        max_cost_usd: {type: number, minimum: 0, maximum: 1000000000}
        max_tokens: {type: integer, format: int64, minimum: 0, maximum: 1000000000000000}
    Retry:
      type: object
      additionalProperties: false
      properties:
        retries:
          type: integer
          description: The batch's `retries` as you last saw it; 0 if left out. If the batch's is higher, nothing starts, so the request can be repeated.
        budget:
          description: Replaces those of the batch's caps that it sets. What was spent still counts.
          allOf: [$ref: "#/components/schemas/Budget"]
        local: {type: boolean, description: Keeps a local batch local. Without it the batch goes to the fleet.}
      example: {retries: 0, budget: {max_cost_usd: 5}}
    TokenRequest:
      type: object
      additionalProperties: false
      required: [name, role]
      properties:
        name: {$ref: "#/components/schemas/TokenName"}
        role: {$ref: "#/components/schemas/Role"}
      example: {name: ada, role: user}

    Job:
      type: object
      description: |
        One run of one command. It has exactly one of `command` and `shell`, and no templates. Paths are relative to its
        working folder, with `/` between names and no `..`.
      additionalProperties: false
      required: [id, capability]
      oneOf:
        - required: [command]
        - required: [shell]
      properties:
        id: {type: string, minLength: 1, description: "Your name for the job, of at most 4096 bytes. Its samples share it."}
        task: {type: string, description: Copied to the result. At most 4096 bytes.}
        sample: {type: integer, minimum: 0, description: Tells the runs of one job apart.}
        labels: {type: object, additionalProperties: {type: string}, description: Copied to the result.}
        command: {type: array, minItems: 1, items: {type: string}, description: The program and its arguments. No shell reads them.}
        shell: {type: string, minLength: 1, description: Text for `sh -c`.}
        env: {type: object, additionalProperties: {type: string}, description: Variables to set. They win over inherited ones.}
        stdin: {type: string}
        files: {type: object, additionalProperties: {type: string}, description: "Text files to write, by path. They win over `uploads`."}
        uploads: {type: array, items: {$ref: "#/components/schemas/Upload"}}
        artifacts:
          type: array
          items: {type: string}
          description: Globs, such as `out/**/*.json`, of the files to bring back. A folder brings back all that is in it.
        expect_stdout: {type: string, description: Must occur in stdout for the job to be `completed`.}
        requires: {type: object, additionalProperties: {type: string}, description: Labels that the worker must have. An empty value matches any.}
        capability: {$ref: "#/components/schemas/Capability"}
      example:
        id: hello
        shell: echo hello
        expect_stdout: hello
        capability:
          sandbox_tier: seccomp
          filesystem_config: {mode: read_only}
          resource_limits:
            max_memory_mb: 512
            max_cpu_seconds: 30
            timeout_seconds: 60
            max_pids: 256
            max_output_bytes: 262144
            max_disk_mb: 1024
            cpu_shares: 100
            max_cost_usd: 0.1
            max_tokens: 100000
    Upload:
      type: object
      description: |
        An uncompressed tar archive of files, folders and symbolic links, sent as an `upload` part. A file is one entry
        named `.`; a folder is an entry `./` followed by its content.
      additionalProperties: false
      required: [to, sha256]
      properties:
        to: {type: string, description: The path that the entry `.` takes.}
        sha256: {$ref: "#/components/schemas/SHA256"}

    Capability:
      type: object
      description: |
        What a job may use, with the keys of a capability file (see capability.md). The server fills in no defaults;
        the example of `Job` has them. A key marked *refused* gives 400 if it restricts anything.
        A key marked *inert* is stored and grants nothing.
      additionalProperties: false
      required: [sandbox_tier, filesystem_config, resource_limits]
      properties:
        sandbox_tier: {$ref: "#/components/schemas/Tier"}
        filesystem_config: {$ref: "#/components/schemas/Filesystem"}
        resource_limits: {$ref: "#/components/schemas/Limits"}
        workdir: {type: string, description: "The working folder, a clean absolute path other than `/`. The default is `/workspace`."}
        permissions:
          type: array
          nullable: true
          items: {type: string}
          description: "`read_env` passes the submission's `env`, less the names that look like a secret's. Others are inert."
        env_allowlist:
          type: array
          nullable: true
          items: {type: string}
          description: The names that `read_env` passes. Null passes any, and an empty list none.
        denied_hosts: {type: array, items: {type: string}, description: Wins over every rule. Refused on the `process` tier.}
        network_egress_rules: {type: array, nullable: true, items: {$ref: "#/components/schemas/EgressRule"}, description: The hosts that it may reach. See network.md.}
        model_providers: {type: array, items: {type: string}, description: The providers that it may call. It waits for a worker that has them.}
        tool_allowlist: {type: array, items: {type: string}, description: Inert.}
        user: {type: string, description: Inert.}
        code_scan: {type: string, enum: [deny, warn, "off"], description: Inert.}
        audit_level: {type: string, enum: [debug, info, warning, error, critical, "off"], description: "Above `info`, only refusals are recorded."}
        image: {type: string, description: Refused.}
        process_config: {$ref: "#/components/schemas/Process"}
        rules: {type: array, items: {$ref: "#/components/schemas/Rule"}, description: Refused.}
        default_action: {type: string, enum: [allow, deny, audit, block], description: Refused unless it is `allow`.}
    Limits:
      type: object
      description: Limits on the job's whole process tree.
      additionalProperties: false
      required: [max_memory_mb, max_cpu_seconds, timeout_seconds, max_pids, max_output_bytes, max_disk_mb, cpu_shares, max_cost_usd, max_tokens]
      properties:
        max_memory_mb: {type: integer, minimum: 1, maximum: 1000000000}
        max_cpu_seconds: {type: number, minimum: 0.001, maximum: 1000000000}
        timeout_seconds: {type: number, minimum: 0.001, maximum: 1000000000, description: The wall clock.}
        max_pids: {type: integer, minimum: 1, maximum: 4194304, description: Processes and threads.}
        max_output_bytes: {type: integer, minimum: 1, maximum: 67108864, description: What is kept of each of stdout and stderr.}
        max_disk_mb: {type: integer, minimum: 1, maximum: 1000000000, description: Scratch space.}
        cpu_shares: {type: integer, minimum: 1, maximum: 10000, description: CPU weight against other jobs.}
        max_cost_usd: {type: number, minimum: 0.000001, maximum: 1000000000, description: Spend on models over all attempts. The job sets all of it aside from the batch's budget.}
        max_tokens: {type: integer, format: int64, minimum: 1, maximum: 1000000000000, description: "Likewise, in tokens."}
        max_cpus: {type: number, minimum: 0, maximum: 10000, description: "CPU rate in cores, from 0.01. 0 is no cap."}
        reserve_memory_mb:
          type: integer
          minimum: 0
          maximum: 1000000000
          description: What the worker sets aside while the job runs. 0 stands for `max_memory_mb`.
    Filesystem:
      type: object
      additionalProperties: false
      required: [mode]
      properties:
        mode: {type: string, enum: [read_only, read_write, none], description: "`none` is refused on the `process` tier."}
        writable_paths: {type: array, nullable: true, items: {type: string}, description: Only with `read_write`. May be relative.}
        mounts:
          type: array
          maxItems: 64
          items: {$ref: "#/components/schemas/Mount"}
          description: Refused on the `landlock` and `process` tiers.
        denied_paths: {type: array, items: {type: string}, description: Refused.}
        allow_hidden: {type: boolean, description: Refused if false.}
    Mount:
      type: object
      additionalProperties: false
      required: [host, path]
      properties:
        host: {type: string, description: A clean absolute path on the worker. The job waits for one whose `--allow-path` covers it.}
        path: {type: string, description: The absolute path at which the job sees it. No mount may lie in another.}
        writable: {type: boolean, description: Writes reach the host. An error in mode `none`.}
    EgressRule:
      type: object
      additionalProperties: false
      required: [domain, rate_limit_per_min]
      properties:
        domain: {type: string}
        ports: {type: array, nullable: true, items: {type: integer, minimum: 1, maximum: 65535}, description: Empty means any.}
        rate_limit_per_min: {type: integer, minimum: 1, maximum: 1000000000}
    Process:
      type: object
      additionalProperties: false
      properties:
        allow_subprocess: {type: boolean, description: Refused if false.}
        allow_shell: {type: boolean, description: Refused if false.}
        allowed_commands: {type: array, items: {type: string}, description: Refused.}
        denied_commands: {type: array, items: {type: string}, description: Refused.}
    Rule:
      type: object
      description: A rule in the language of the Agent Governance Toolkit.
      additionalProperties: false
      required: [name, condition, action]
      properties:
        name: {type: string}
        condition: {$ref: "#/components/schemas/Condition"}
        action: {type: string, enum: [allow, deny, audit, block]}
        priority: {type: integer, format: int64}
        message: {type: string}
        override: {type: boolean}
    Condition:
      type: object
      additionalProperties: false
      required: [field, operator]
      properties:
        field: {type: string}
        operator: {type: string, enum: [eq, ne, gt, lt, gte, lte, in, not_in, contains, matches]}
        value: {nullable: true, description: Any JSON value.}

    # Responses

    Problem:
      type: object
      additionalProperties: false
      required: [error]
      properties:
        error: {type: string, description: "What went wrong, for people to read."}
        hint: {type: string, description: What to do about it.}
    Batch:
      type: object
      description: A batch and its progress. `queued`, `running` and the values of `counts` add up to `total`.
      additionalProperties: false
      required: [id, name, state, total, queued, running, counts, cost_usd, tokens_used, needs, retries, created_at]
      properties:
        id: {$ref: "#/components/schemas/BatchID"}
        name: {type: string, description: Empty if it was given none.}
        budget: {$ref: "#/components/schemas/Budget"}
        priority: {type: integer}
        max_running: {type: integer}
        state:
          type: string
          enum: [queued, running, finished, cancelled]
          description: In `finished` and `cancelled` every job has a result. In `queued` some have none, and none is running.
        total: {type: integer, description: Jobs. Each sample counts.}
        queued: {type: integer}
        running: {type: integer}
        counts:
          type: object
          description: The results so far, by status. A status that is left out has none.
          additionalProperties: false
          properties:
            completed: {type: integer}
            failed: {type: integer}
            timeout: {type: integer}
            killed: {type: integer}
            denied: {type: integer}
            cancelled: {type: integer}
            skipped: {type: integer}
            error: {type: integer}
        cost_usd: {type: number, description: "Spent so far, retries included."}
        tokens_used: {type: integer, format: int64}
        waiting: {type: array, items: {$ref: "#/components/schemas/Wait"}, description: Why the queued jobs have not started.}
        needs: {type: array, items: {$ref: "#/components/schemas/Needs"}, description: "What its jobs ask of workers, each distinct need once."}
        retries: {type: integer, description: How often its jobs without a verdict were run again.}
        local: {type: boolean, description: Only the command that submitted it runs its jobs.}
        submitter: {type: string, description: "The name of the token that submitted it, if one did."}
        path: {type: string, description: The `PATH` that the first submitter of a local batch gave its jobs.}
        created_at: {type: string, format: date-time}
        finished_at: {type: string, format: date-time, description: Present while every job has a result.}
    Wait:
      type: object
      additionalProperties: false
      required: [jobs, reason, no_worker]
      properties:
        jobs: {type: integer, description: How many wait for this reason.}
        reason: {type: string}
        hint: {type: string}
        no_worker: {type: boolean, description: They cannot start until another worker joins.}
    Needs:
      type: object
      additionalProperties: false
      required: [tier, memory_mb]
      properties:
        tier: {$ref: "#/components/schemas/Tier"}
        memory_mb: {type: integer, description: What the worker sets aside for each job.}
        labels: {type: object, additionalProperties: {type: string}, description: As in a job's `requires`.}
        providers: {type: array, items: {type: string}}
        paths: {type: array, items: {type: string}, description: Host paths that the jobs mount.}
    Cancellation:
      type: object
      additionalProperties: false
      required: [cancelled]
      properties:
        cancelled: {type: integer, description: The jobs that this request ended.}
    Sample:
      type: object
      additionalProperties: false
      required: [job_id, sample]
      properties:
        job_id: {$ref: "#/components/schemas/JobID"}
        sample: {type: integer}

    Result:
      type: object
      description: How one sample of a job ended. See results.md.
      additionalProperties: false
      required: [batch, id, task, sample, job_id, status, message, exit_code, score, stdout, stderr, truncated, duration_ms,
        resource_usage, tier, enforcement, worker, attempts, artifacts, labels, trace_id]
      properties:
        batch: {$ref: "#/components/schemas/BatchID"}
        id: {type: string}
        task: {type: string}
        sample: {type: integer}
        job_id: {$ref: "#/components/schemas/JobID"}
        status: {$ref: "#/components/schemas/Status"}
        limit: {type: string, enum: [memory, cpu, disk, pids, tokens, cost], description: The limit at which it was `killed`.}
        message: {type: string, description: Why it has this status. May be empty.}
        hint: {type: string, description: "What to change, for some denials and errors."}
        exit_code:
          type: integer
          nullable: true
          description: The command's; 128+N for signal N; 124 for `timeout`; 137 for `killed`; 126 or 127 if it could not start; else null.
        score: {type: number, nullable: true, description: Follows from the status.}
        stdout: {type: string, description: Bytes that are not UTF-8 become U+FFFD. The job's logs are exact.}
        stderr: {type: string}
        truncated: {type: boolean, description: "A stream passed `max_output_bytes`, so only its head and tail are kept."}
        duration_ms: {type: number}
        resource_usage: {$ref: "#/components/schemas/Usage"}
        tier: {$ref: "#/components/schemas/Tier"}
        image: {type: string, description: "The digest of the image that it ran in, for its worker's architecture."}
        enforcement: {type: array, items: {type: string}, description: "The mechanisms in force, such as `namespaces` and `cgroups`."}
        worker: {type: string, description: Empty if it never started.}
        attempts: {type: integer, description: "How often it was started, not counting a worker's clean stop."}
        artifacts: {type: array, items: {$ref: "#/components/schemas/Artifact"}}
        labels: {type: object, additionalProperties: {type: string}}
        trace_id: {type: string, description: Also on the log lines about the job.}
        charges: {type: array, items: {$ref: "#/components/schemas/Charge"}, description: They add up to the tokens and the cost.}
        refusals: {type: array, items: {$ref: "#/components/schemas/Decision"}}
        allowed: {type: array, items: {$ref: "#/components/schemas/Decision"}, description: The hosts that it was let through to.}
        warnings: {type: array, items: {type: string}, description: What did not change the verdict but may explain it.}
    Charge:
      type: object
      description: The use of one model from one source, over all attempts. See spending.md.
      additionalProperties: false
      required: [calls, cost_usd, tokens_used, input_tokens, output_tokens]
      properties:
        source: {type: string, enum: [metered, reported, unsettled]}
        provider: {type: string}
        model: {type: string}
        calls: {type: integer, format: int64}
        cost_usd: {type: number}
        tokens_used: {type: integer, format: int64}
        input_tokens: {type: integer, format: int64, description: With cache reads and writes.}
        cache_read_tokens: {type: integer, format: int64}
        cache_write_tokens: {type: integer, format: int64}
        output_tokens: {type: integer, format: int64, description: With reasoning.}
        reasoning_tokens: {type: integer, format: int64}
        estimated_calls: {type: integer, format: int64, description: "Calls that gave no usage, and were charged all that was reserved."}
        lowered_calls: {type: integer, format: int64, description: Calls on which sbx put an output cap of its own.}
        cut_calls: {type: integer, format: int64, description: Those of them that reached it.}
    Decision:
      type: object
      description: Something that a job asked of its worker, and how often the answer was the same.
      additionalProperties: false
      required: [kind, target, reason, count]
      properties:
        kind: {type: string, enum: [egress, model, usage]}
        target: {type: string, description: "A host, route or subject. The job chose it."}
        reason: {type: string}
        hint: {type: string}
        count: {type: integer, format: int64}
    Usage:
      type: object
      description: What a job's whole process tree used.
      additionalProperties: false
      required: [cpu_seconds, peak_memory_mb, tokens_used, cost_usd, elapsed_seconds]
      properties:
        cpu_seconds: {type: number}
        peak_memory_mb: {type: number}
        tokens_used: {type: integer, format: int64}
        cost_usd: {type: number}
        elapsed_seconds: {type: number}
    Artifact:
      type: object
      additionalProperties: false
      required: [name, size, sha256]
      properties:
        name: {type: string, description: Its path in the working folder. The job chose it.}
        size: {type: integer, format: int64, description: In bytes.}
        sha256: {$ref: "#/components/schemas/SHA256"}
        executable: {type: boolean}
    LogPage:
      type: object
      description: Some of the output of a job's last attempt.
      additionalProperties: false
      required: [attempt, chunks, cursor, more, ended]
      properties:
        attempt: {type: string, description: Changes when the job starts anew. Empty before it has started.}
        chunks:
          type: array
          nullable: true
          items: {$ref: "#/components/schemas/LogChunk"}
          description: Null if there are none. Chunks may overlap earlier ones or leave a gap, so go by `offset`.
        cursor: {type: integer, format: int64, description: For the next request.}
        more: {type: boolean, description: Ask for the next page at once.}
        ended: {type: boolean, description: The job has its result.}
    LogChunk:
      type: object
      additionalProperties: false
      required: [stream, offset, data]
      properties:
        stream: {type: string, enum: [stdout, stderr]}
        offset: {type: integer, format: int64, description: "Of `data` within the stream, in bytes."}
        data: {type: string, format: byte, description: In base64.}

    Worker:
      type: object
      description: A live worker, as it describes itself.
      additionalProperties: false
      required: [name, state, version, platform, tiers, slots, memory_mb, providers, labels, paths, running, reserved_memory_mb, started_at]
      properties:
        name: {type: string}
        state: {type: string, enum: [ready, draining], description: "A worker that is `draining` finishes what it has, and then ends."}
        version: {type: string}
        platform: {type: string, example: linux/amd64}
        tiers: {type: array, items: {$ref: "#/components/schemas/Tier"}}
        slots: {type: integer, description: The most jobs that it runs at once.}
        memory_mb: {type: integer, description: What it has for jobs.}
        providers: {type: array, items: {type: string}}
        labels: {type: object, additionalProperties: {type: string}}
        paths: {type: array, items: {type: string}, description: The host paths within which jobs may mount.}
        running: {type: integer}
        reserved_memory_mb: {type: integer, description: Set aside for the jobs that are running.}
        batch:
          description: Present if it belongs to the command that submitted this batch, and runs nothing else.
          allOf: [$ref: "#/components/schemas/BatchID"]
        trouble: {type: string, description: Why it has withdrawn a tier for now.}
        started_at: {type: string, format: date-time}
    Grant:
      type: object
      description: What the server keeps of a token.
      additionalProperties: false
      required: [name, role, created_at]
      properties:
        name: {$ref: "#/components/schemas/TokenName"}
        role: {$ref: "#/components/schemas/Role"}
        created_at: {type: string, format: date-time}
    IssuedToken:
      type: object
      additionalProperties: false
      required: [token, urls]
      properties:
        token: {type: string, description: "For the role `usage`, a URL with a credential for any NATS client."}
        urls: {type: array, items: {type: string}, description: "Where its holder connects, best first: the API for a user, else the broker."}
    Revocation:
      type: object
      additionalProperties: false
      required: [revoked]
      properties:
        revoked: {type: integer, description: The tokens that had the name.}
