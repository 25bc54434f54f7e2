openapi: 3.0.3
info:
  title: sbx
  version: "1"
  description: |
    The HTTP API of `sbx serve` and `sbx scheduler`: submit batches of jobs and fetch their results, or keep a sandbox
    and run commands in it.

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

    ## Use a persistent sandbox

    ```sh
    box="$URL/v1/sandboxes/$(openssl rand -hex 6)"
    api -X PUT "$box" -d '{"capability": {"resource_limits": {"max_memory_mb": 256}}}'
    api -X PUT "$box/file?path=jobs.jsonl" --data-binary @jobs.jsonl
    api "$box/exec" -d '{"command": ["wc", "-l", "jobs.jsonl"]}'
    api -X DELETE "$box"
    ```

    ## Where it is served

    | Listener | Credential | Operations |
    | --- | --- | --- |
    | The address in `--listen` | A user token | All but those marked `x-private` |
    | The Unix socket `DATA_DIR/sockets/server` | None: only the directory's owner can open it | All |

    The address has TLS unless it is only for loopback and the server was given no certificate. For a generated
    certificate, give curl `--cacert` with a copy of `DATA_DIR/ca.pem`. For the socket, write
    `curl --unix-socket DATA_DIR/sockets/server http://sbx/v1/tokens`.

    ## Who may do what

    The operator is whoever uses the socket, and may do everything. A sandbox's creator is any token with the name in
    its `creator`.

    | To | It takes |
    | --- | --- |
    | Read, cancel, retry or delete any batch; read the audit log | Any user token |
    | List, read or destroy any sandbox; start from, replace or delete any checkpoint | Any user token |
    | Run a command in a sandbox, copy its files, reach its ports, save it or restore it in place | Its creator |
    | Manage tokens, clear the audit log, or set `local` or `home` | The operator |

    ## Streams

    Every operation works over HTTP/1.1 and HTTP/2. Without TLS, HTTP/2 needs prior knowledge; there is no `Upgrade`.

    Two uses need full duplex, that is, a client that reads the response while it still sends the request:
    `forwardPort`, and `exec` with `stream=true` when stdin is large or depends on the output. Over HTTP/1.1, send
    such a request in chunks, on a connection of its own. Any proxy on the way must buffer neither direction.

    `exec`, `serveToolbox`, `forwardPort` and `readAudit` with `follow` can be silent for any time, so set no read timeout.

    ## Conventions

    - Success is always 200. A failure has a `Problem` as its body. An unknown path or method is 404.
    - In the description of a failure, a word before a colon, such as `no_room`, is the problem's `code` for that cause.
    - An unknown key in a request's JSON is an error, since it could be a restriction. An unknown query parameter is ignored.
    - `application/jsonl` is one JSON value a line. Its schema here is an array, whose items are the lines.
    - A boolean query parameter is set by exactly `true`.
    - If a response fails after it has begun, the server breaks the connection, unless the operation says otherwise.
    - Sizes, nesting and the rate of requests have [limits](operations.md#limits).
    - Sizes in MB are MiB. Money is in US dollars, rounded to millionths.

servers:
  - url: http://127.0.0.1:7420
    description: The default of `sbx serve`.

security:
  - userToken: []

tags:
  - {name: batches, description: Submit and steer batches.}
  - {name: results, description: What jobs have produced.}
  - {name: sandboxes, description: Persistent sandboxes. Each keeps its files and processes between commands.}
  - {name: checkpoints, description: The saved files of a sandbox.}
  - {name: uploads, description: The parts of an image that a sandbox is to run in.}
  - {name: tools, description: Functions of your program that its jobs and sandboxes may call.}
  - {name: audit, description: What was done and what was refused.}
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
        "429": {$ref: "#/components/responses/RateLimited"}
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
        If the batch or the request has a `toolbox`, only its submitter resumes it, and the request's toolbox replaces the batch's.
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
                    One part for each archive that a job's `uploads` name, and for each part of an image that is sent
                    (see `putUpload`). Its file name is its SHA-256:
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
            be enforced, a job whose caps exceed the batch's budget, a `from` that names no checkpoint or one on another image,
            and a batch with more than 10,000,000 jobs, 256 distinct `needs` or 1000 checkpoints.
          content: &problem
            application/json:
              schema: {$ref: "#/components/schemas/Problem"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/NotLocal"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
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
          description: Cancel an unfinished batch first.
          schema: {type: boolean, default: false}
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoBatch"}
        "409":
          description: The batch is unfinished or changed during the request, or several ids have this prefix.
          content: *problem
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "403": {$ref: "#/components/responses/NotLocal"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/batches/{batch}/report:
    get:
      operationId: getReport
      tags: [results]
      summary: Report on a batch's scores, costs and times, or compare it with another
      description: |
        What `sbx report` prints; see reports.md. Each request reads all the batch's results before it answers,
        so ask for the batch itself to follow its progress.
      parameters:
        - $ref: "#/components/parameters/Batch"
        - name: format
          in: query
          description: "`junit` cannot be used with `other`."
          schema: {type: string, enum: [json, text, csv, junit, html], default: json}
        - name: k
          in: query
          description: The k of pass@k, with commas. By default 1, 10, 100 and the number of samples, where every task has so many.
          schema: {type: string}
          example: 1,10
        - name: by
          in: query
          description: Also give the figures for each value of this label.
          schema: {type: string}
        - name: other
          in: query
          description: A second batch, named like the first. The answer is then what changed from the first (A) to this one (B).
          schema: {type: string}
      responses:
        "200":
          description: The report. In JSON it is a `Comparison` if `other` is given.
          headers:
            Content-Security-Policy:
              required: true
              description: Allows the page its own style sheet and nothing else.
              schema: {type: string}
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Report"
                  - $ref: "#/components/schemas/Comparison"
            text/plain: {schema: {type: string}}
            text/csv: {schema: {type: string}}
            application/xml: {schema: {type: string}}
            text/html: {schema: {type: string}}
        "400":
          description: |
            A parameter is not valid, a k is above some task's number of samples, no result has the label or it has
            more than 10,000 values, or the two batches share no scored task.
          content: *problem
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoBatch"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/batches/{batch}/jobs:
    get:
      operationId: listJobs
      tags: [results]
      summary: Search a batch's jobs, whether or not they have run
      description: The server keeps the batch in memory from the first request until two minutes after the last.
      parameters:
        - $ref: "#/components/parameters/Batch"
        - name: state
          in: query
          description: Statuses, `queued` or `running`, with commas between.
          schema: {type: string}
        - name: search
          in: query
          description: Up to 16 words, which must all occur in a job's id, task, labels, worker, limit or message, in any letter case.
          schema: {type: string}
        - name: sort
          in: query
          description: A `-` puts the largest first. Without this, and among equals, jobs are in input order.
          schema: {type: string, enum: [score, -score, seconds, -seconds, tokens, -tokens, cost, -cost]}
        - name: offset
          in: query
          schema: {type: integer, minimum: 0, default: 0}
        - name: limit
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
      responses:
        "200":
          description: A page of the jobs that match.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/JobPage"}
        "400": {description: A parameter is invalid., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoBatch"}
        "409": {$ref: "#/components/responses/Ambiguous"}
        "422": {description: The batch has more than 2 million jobs., content: *problem}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/jobs/{job}:
    get:
      operationId: getJob
      tags: [results]
      summary: Get one job, and its result if it has one
      parameters:
        - $ref: "#/components/parameters/Job"
      responses:
        "200":
          description: The job.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/JobDetail"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {description: No job has this `job_id`., content: *problem}
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/sandboxes:
    get:
      operationId: listSandboxes
      tags: [sandboxes]
      summary: List the sandboxes that were not destroyed, newest first
      description: One whose worker does not answer is shown as `lost`, and may yet come back.
      responses:
        "200":
          description: The sandboxes.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/sandboxes/{sandbox}:
    put:
      operationId: createSandbox
      tags: [sandboxes]
      summary: Create a sandbox
      description: |
        Answers once it takes commands, which includes the time to pull its image. If a sandbox has this id, the answer
        is that one as it stands, so the request can be repeated.
      parameters:
        - name: sandbox
          in: path
          required: true
          description: The id for the sandbox. Choose it at random.
          schema: {$ref: "#/components/schemas/SandboxID"}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Creation"}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        "400":
          description: |
            The id or the body is not valid. That includes a restriction that the tier cannot enforce, an image that is
            not in `parts`, and another image than that of the checkpoint.
          content: *problem
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403":
          description: "The token is not a user token, or the request has a token and `home`. `refused`: the worker will not make such a sandbox."
          content: *problem
        "404": {description: "There is no such checkpoint, or one of `parts` was not uploaded.", content: *problem}
        "409": {description: "A live sandbox has this name. `refused`: no worker has what the sandbox needs.", content: *problem}
        "422": {description: The image cannot be pulled or the checkpoint cannot be unpacked. Trying again does not help., content: *problem}
        "429": {description: "`no_room`: no worker had the memory to set aside within `wait_seconds`. `rate_limited`: as for any request.", content: *problem}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/Full"}
    get:
      operationId: getSandbox
      tags: [sandboxes]
      summary: Get a sandbox as it stands
      description: |
        This does not count as use. A sandbox is still known for a day after it has ended by itself, and for an hour
        after it was destroyed. If its worker is gone, it is `lost` from now on.
      parameters:
        - $ref: "#/components/parameters/Sandbox"
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoSandbox"}
        "409": {$ref: "#/components/responses/AmbiguousSandbox"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/Full"}
    delete:
      operationId: destroySandbox
      tags: [sandboxes]
      summary: Kill a sandbox's processes and remove its files
      description: Its checkpoints stay. The request can be repeated with the id. A worker that is out of reach removes the sandbox when it is back.
      parameters:
        - $ref: "#/components/parameters/Sandbox"
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoSandbox"}
        "409": {$ref: "#/components/responses/AmbiguousSandbox"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/Full"}

  /v1/sandboxes/{sandbox}/exec:
    post:
      operationId: exec
      tags: [sandboxes]
      summary: Run a command
      description: |
        Each request runs the command anew, so do not repeat one that broke off. Commands may overlap. One that fails,
        is killed or is denied gives 200, with a result that says so. Breaking off the request kills the command and all
        that it started. Processes that outlive a command run on, and their output is dropped.

        **Input.** The body is an `Exec` of at most 64 MiB. A line feed and raw bytes may follow it. The command's stdin
        is the key `stdin` and then those bytes, and ends with the body. If there are neither and the request has a
        `Content-Length`, stdin is `/dev/null`. On a terminal, the end of the input is typed as Ctrl-D.
        Send input without waiting for the response's headers, which may come only with the first output.

        **Output.** Without `stream`, the answer is the result, with the head and the tail of the output. With it, the
        answer is these lines:

        | Line | When |
        | --- | --- |
        | `{"exec_id": "1"}` | First, unless the command is refused or cannot start |
        | `{"stream": "stdout", "data": "aGkK"}` | For each piece of output, which may end within a character |
        | `{"result": {...}}` | Last. Its `stdout` and `stderr` are empty. |
        | `{"problem": {...}}` | Last, if there is no result. Its `code`, if any, is `sandbox_ended`, `sandbox_lost` or `interrupted`. |

        A stream that ends with neither was cut off; `getSandbox` says whether the sandbox lives.

        A stream has all of the output if the command has a terminal, or if the request has no `max_output_bytes` and
        the capability's is the default, 262144. Otherwise each of stdout and stderr has half of that limit as it is
        written. The last half comes when the command ends, after a line `[... N bytes omitted ...]` if there is a gap.
      parameters:
        - $ref: "#/components/parameters/Sandbox"
        - name: stream
          in: query
          description: Send the output as it is written, byte for byte.
          schema: {type: boolean, default: false}
      requestBody:
        required: true
        description: The server ignores the content type.
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Exec"}
          application/octet-stream:
            schema: {type: string, format: binary, description: "An `Exec` as JSON, a line feed, and more of stdin."}
      responses:
        "200":
          description: The result, or with `stream` the lines.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Result"}
            application/jsonl:
              schema: {type: array, minItems: 1, items: {$ref: "#/components/schemas/ExecLine"}}
        "400": {description: The command is not valid., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/NotCreator"}
        "404": {$ref: "#/components/responses/NoSandbox"}
        "409": {$ref: "#/components/responses/AmbiguousOrRestored"}
        "410": {$ref: "#/components/responses/Ended"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Interrupted"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/sandboxes/{sandbox}/execs/{exec}/window:
    post:
      operationId: resizeTerminal
      tags: [sandboxes]
      summary: Change the size of a command's terminal
      description: It does nothing to a command that has none. Unknown keys are ignored.
      parameters:
        - $ref: "#/components/parameters/Sandbox"
        - name: exec
          in: path
          required: true
          description: The `exec_id` in the first line of the command's stream.
          schema: {type: string}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Window"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "400": {description: The body is not valid., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/NotCreator"}
        "404":
          description: "The command has ended, or has yet to start: its id comes a moment earlier. `sandbox_not_found`: there is no such sandbox."
          content: *problem
        "409": {$ref: "#/components/responses/AmbiguousOrRestored"}
        "410": {$ref: "#/components/responses/Ended"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Interrupted"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/sandboxes/{sandbox}/file:
    get:
      operationId: readFile
      tags: [sandboxes]
      summary: Read a file
      parameters:
        - $ref: "#/components/parameters/Sandbox"
        - $ref: "#/components/parameters/Path"
        - $ref: "#/components/parameters/User"
      responses:
        "200":
          description: The file's content. A body that is shorter than its `Content-Length` was cut off.
          headers:
            Content-Length: {required: true, schema: {type: integer, format: int64}}
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        "400": {$ref: "#/components/responses/BadPath"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/PathDenied"}
        "404": {$ref: "#/components/responses/NoFile"}
        "409": {$ref: "#/components/responses/IsFolder"}
        "410": {$ref: "#/components/responses/Ended"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Interrupted"}
        "503": {$ref: "#/components/responses/Unavailable"}
    put:
      operationId: writeFile
      tags: [sandboxes]
      summary: Write a file
      description: It makes missing folders, and writes into a file that is there. A request that fails may leave a part of the content.
      parameters:
        - $ref: "#/components/parameters/Sandbox"
        - $ref: "#/components/parameters/Path"
        - $ref: "#/components/parameters/User"
        - name: executable
          in: query
          description: Make it executable. A new file gets the mode 755, and otherwise 644.
          schema: {type: boolean, default: false}
      requestBody:
        description: The content. It needs a `Content-Length`, which may be 0.
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "400": {$ref: "#/components/responses/BadPath"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/PathDenied"}
        "404": {$ref: "#/components/responses/NoFile"}
        "409": {$ref: "#/components/responses/IsFolder"}
        "410": {$ref: "#/components/responses/Ended"}
        "411": {description: The request has no `Content-Length`., content: *problem}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Interrupted"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/NoSpace"}

  /v1/sandboxes/{sandbox}/archive:
    get:
      operationId: readArchive
      tags: [sandboxes]
      summary: Read a file or folder as a tar archive
      description: |
        The archive is not compressed. A file is one entry named `.`. A folder is an entry `./`, followed by its files,
        folders and symbolic links under relative names such as `src/main.py`, down to 256 levels. Special files are
        left out. Entries have permission bits and a time, and no owner.

        The sandbox decides what is in it, so check names and links before you unpack it.
      parameters:
        - $ref: "#/components/parameters/Sandbox"
        - $ref: "#/components/parameters/Path"
        - $ref: "#/components/parameters/User"
      responses:
        "200":
          description: |
            The archive. A whole one ends with 1024 zero bytes. If an error cuts it short, its last byte is `!` and the
            trailer `Sbx-Problem` holds a `Problem` as JSON. Check the end yourself, since some tar readers do not.
          content:
            application/x-tar:
              schema: {type: string, format: binary}
        "400": {$ref: "#/components/responses/BadPath"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/PathDenied"}
        "404": {$ref: "#/components/responses/NoFile"}
        "409": {$ref: "#/components/responses/AmbiguousOrRestored"}
        "410": {$ref: "#/components/responses/Ended"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Interrupted"}
        "503": {$ref: "#/components/responses/Unavailable"}
    put:
      operationId: writeArchive
      tags: [sandboxes]
      summary: Unpack a tar archive
      description: |
        The entry `.` goes to `path`, and each other entry to its name beneath that. It makes missing folders, writes
        into files that are there, and removes nothing but what a symbolic link replaces. New entries get the archive's
        permission bits, and not its owners or times. A request that fails may leave some entries.
      parameters:
        - $ref: "#/components/parameters/Sandbox"
        - $ref: "#/components/parameters/Path"
        - $ref: "#/components/parameters/User"
        - name: name
          in: query
          description: If `path` is a folder or ends in `/`, unpack under this name in it, as `cp -R` does. It has no `/`, and is not `..`.
          schema: {type: string}
      requestBody:
        required: true
        description: An uncompressed archive of files, folders and symbolic links, with no hard links. It needs no `Content-Length`.
        content:
          application/x-tar:
            schema: {type: string, format: binary}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "400":
          description: "`invalid_path`: `path` or `name` cannot be used, the archive is damaged, or an entry is of another kind or lies outside it."
          content: *problem
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/PathDenied"}
        "404": {$ref: "#/components/responses/NoFile"}
        "409": {$ref: "#/components/responses/IsFolder"}
        "410": {$ref: "#/components/responses/Ended"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Interrupted"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/NoSpace"}

  /v1/sandboxes/{sandbox}/ports/{port}:
    post:
      operationId: forwardPort
      tags: [sandboxes]
      summary: Make one TCP connection to a port in a sandbox
      description: |
        The sandbox needs the permission `listen`. The connection goes to its 127.0.0.1, or else its ::1.

        The two bodies are the two directions of the connection, as raw bytes with no frames, so this needs full duplex.
        The response's headers come as soon as the connection is made. Ending the request's body shuts down that
        direction alone. The response ends when the server in the sandbox stops sending, and the connection with it.
        Breaking off the request resets the connection.
      parameters:
        - $ref: "#/components/parameters/Sandbox"
        - name: port
          in: path
          required: true
          description: 0 connects to nothing, and only checks the permission.
          schema: {type: integer, minimum: 0, maximum: 65535}
      requestBody:
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        "200":
          description: |
            What the server in the sandbox sends, or `{}` for the port 0. If an error ends the connection, the trailer
            `Sbx-Problem` holds a `Problem` as JSON; nothing else tells that from a clean end.
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
            application/json:
              schema: {$ref: "#/components/schemas/Empty"}
        "400": {description: That is not a port., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403":
          description: |
            The token is not a user token. `refused`: it is not the sandbox's creator, the sandbox lacks the permission
            `listen`, or its tier has no loopback of its own.
          content: *problem
        "404": {$ref: "#/components/responses/NoSandbox"}
        "409":
          description: |
            Several sandboxes have an id with this prefix. `connection_refused`: nothing listens on the port.
            `interrupted`: the sandbox was restored during the request.
          content: *problem
        "410": {$ref: "#/components/responses/Ended"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Interrupted"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/sandboxes/{sandbox}/restore:
    post:
      operationId: restoreSandbox
      tags: [checkpoints]
      summary: Put a sandbox's files back to a checkpoint
      description: |
        It kills the sandbox's processes, and ends the requests that use it with `interrupted`. The sandbox keeps its id,
        capability, variables and what it has spent. If the checkpoint cannot be unpacked, the sandbox stays as it was.
        To make a new sandbox of a checkpoint, give `from` to `createSandbox`.
      parameters:
        - $ref: "#/components/parameters/Sandbox"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Restoring"}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        "400": {description: The body or the checkpoint's name is not valid., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/NoCheckpoints"}
        "404": {description: "There is no such checkpoint. `sandbox_not_found`: there is no such sandbox.", content: *problem}
        "409": {description: "The checkpoint lies on another image than the sandbox, or several sandboxes have an id with this prefix.", content: *problem}
        "410": {$ref: "#/components/responses/Ended"}
        "422": {description: The checkpoint cannot be unpacked or its image cannot be pulled. Trying again does not help., content: *problem}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Interrupted"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/checkpoints:
    get:
      operationId: listCheckpoints
      tags: [checkpoints]
      summary: List all checkpoints, newest first
      responses:
        "200":
          description: The checkpoints.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/checkpoints/{checkpoint}:
    put:
      operationId: saveCheckpoint
      tags: [checkpoints]
      summary: Save a sandbox's files
      description: |
        Processes are not saved, and the sandbox goes on. The checkpoint also keeps the sandbox's capability, `env` and
        `context`. Any user may start a sandbox from it, and so read those and its files.
      parameters:
        - $ref: "#/components/parameters/Checkpoint"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Saving"}
      responses:
        "200": {$ref: "#/components/responses/Checkpoint"}
        "400": {description: The name or the body is not valid., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/NoCheckpoints"}
        "404": {$ref: "#/components/responses/NoSandbox"}
        "409":
          description: |
            The name is taken and `replace` is not set, another request took it meanwhile, or several sandboxes have an
            id with this prefix. `interrupted`: the sandbox was restored during the request.
          content: *problem
        "410": {$ref: "#/components/responses/Ended"}
        "422": {description: The sandbox's files do not fit in a checkpoint., content: *problem}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500":
          description: |
            The server, its store or the worker has a fault, or the files had begun to arrive when the cause of a 409, 410
            or 422 arose. The problem then has that cause's `code`. `interrupted`: the way to the worker broke.
          content: *problem
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/Full"}
    get:
      operationId: getCheckpoint
      tags: [checkpoints]
      summary: Get a checkpoint's description
      parameters:
        - $ref: "#/components/parameters/Checkpoint"
      responses:
        "200": {$ref: "#/components/responses/Checkpoint"}
        "400": {$ref: "#/components/responses/BadCheckpointName"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoCheckpoint"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: removeCheckpoint
      tags: [checkpoints]
      summary: Delete a checkpoint
      description: Its name is free at once. Sandboxes and batches that have started from it go on.
      parameters:
        - $ref: "#/components/parameters/Checkpoint"
      responses:
        "200": {$ref: "#/components/responses/Checkpoint"}
        "400": {$ref: "#/components/responses/BadCheckpointName"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {description: "The token is not a user token. `refused`: it is not the checkpoint's creator.", content: *problem}
        "404": {$ref: "#/components/responses/NoCheckpoint"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/uploads/{sha256}:
    get:
      operationId: checkUpload
      tags: [uploads]
      summary: Ask whether the server has a part of an image
      description: If it has, it keeps the part for at least another half hour. The content cannot be read back.
      parameters:
        - $ref: "#/components/parameters/Upload"
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {description: It does not have it., content: *problem}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/Full"}
    put:
      operationId: putUpload
      tags: [uploads]
      summary: Send a part of an image
      description: |
        The parts of an image that is in no registry are its blobs, as in an OCI layout: its index if it has one, and
        each manifest, configuration and layer. Send those that the server lacks. Then call `createSandbox` with all of
        them in `parts`, and with `sha256:` and the digest of the index or manifest as the capability's `image`.

        A part is kept for an hour, and then while a sandbox or a checkpoint needs it. A batch does not use these:
        its image travels as `upload` parts of its submission.
      parameters:
        - $ref: "#/components/parameters/Upload"
      requestBody:
        required: true
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "400": {description: The content has another digest., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/Full"}

  /v1/toolboxes/{toolbox}/calls:
    get:
      operationId: serveToolbox
      tags: [tools]
      summary: Receive the calls of your program's functions
      description: |
        1. Draw an id, make this request, and wait for the line `{}`.
        2. Give the `toolbox` to `createSandbox` or `submitBatch`, and name its tools in the capability's `tool_allowlist`.
        3. Answer each further line with `answerCall`, in any order.

        The stream lasts until you close it. If it breaks, make the request again. Each call is sent at most once, to
        one of the streams that are open for the id. A sandbox has up to 8 calls under way.

        In the sandbox, a call is `POST $SBX_TOOLS_URL/NAME` with the arguments as JSON. It gets 200 and your `result`,
        422 and your `error`, 503 if no stream is open, or 504 if you have not answered within a minute.
      parameters:
        - name: toolbox
          in: path
          required: true
          schema: {$ref: "#/components/schemas/ToolboxID"}
      responses:
        "200":
          description: The line `{}` once calls can arrive, and then one call a line.
          content:
            application/jsonl:
              schema:
                type: array
                items:
                  oneOf:
                    - $ref: "#/components/schemas/Empty"
                    - $ref: "#/components/schemas/ToolCall"
        "400": {description: That is not the id of a toolbox., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/calls/{call}:
    put:
      operationId: answerCall
      tags: [tools]
      summary: Answer a call
      description: The first answer counts. Success does not say that the caller was still waiting.
      parameters:
        - name: call
          in: path
          required: true
          description: The call's `id`.
          schema: {type: string}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ToolAnswer"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "400": {description: "The body is not valid, or too large.", content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {description: No call can have such an id., content: *problem}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/audit:
    get:
      operationId: readAudit
      tags: [audit]
      summary: Stream the events of the audit log, or follow it
      description: |
        Events come in the order in which they were stored, which need not be that of their times. Each must pass every
        filter. To go on from a stream that broke, repeat the request with the last `cursor` as `after`, and no `limit`.
      parameters:
        - $ref: "#/components/parameters/AuditBatch"
        - name: sandbox
          in: query
          description: |
            Only the events of this sandbox or `job_id`. Give a sandbox's id, a unique prefix of that, or its name.
            A whole id works also once the sandbox is forgotten.
          schema: {type: string, minLength: 1}
        - name: level
          in: query
          description: Only these levels. Repeat the parameter, or put commas between them.
          schema: {type: array, items: {$ref: "#/components/schemas/Level"}}
        - name: min_level
          in: query
          description: Only this level and higher ones.
          schema: {$ref: "#/components/schemas/Level"}
        - name: category
          in: query
          description: Only these categories. Repeat the parameter, or put commas between them.
          schema: {type: array, items: {$ref: "#/components/schemas/Category"}}
        - name: since
          in: query
          description: The first moment that is included.
          schema: {type: string, format: date-time}
        - name: until
          in: query
          description: The first moment that is left out. It does not end a stream that follows.
          schema: {type: string, format: date-time}
        - name: denied
          in: query
          description: Only the events whose `allowed` is false.
          schema: {type: boolean, default: false}
        - name: limit
          in: query
          description: Of the events that are stored by now, only the last so many.
          schema: {type: integer, minimum: 1, maximum: 100000}
        - name: after
          in: query
          description: Start after the event with this `cursor`.
          schema: {type: string}
        - name: follow
          in: query
          description: After the stored events, send new ones as they come, until the client closes the stream.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: One event a line. The body is empty if there is none.
          content:
            application/jsonl:
              schema: {type: array, items: {$ref: "#/components/schemas/Event"}}
        "400": {description: A parameter is empty or not valid., content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoScope"}
        "409": {$ref: "#/components/responses/AmbiguousScope"}
        "429": {$ref: "#/components/responses/RateLimited"}
        "500": {$ref: "#/components/responses/Fault"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: clearAudit
      tags: [audit]
      summary: Delete the events of a batch or a sandbox, or all
      description: Only on the private socket. It leaves an event with the action `audit_cleared`. The filters of `readAudit` that are not listed here are ignored.
      x-private: true
      security: []
      parameters:
        - $ref: "#/components/parameters/AuditBatch"
        - name: sandbox
          in: query
          description: Only the events of this sandbox, named as for `readAudit`. It cannot be a `job_id`.
          schema: {type: string, minLength: 1}
      responses:
        "200":
          description: What the request did.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Clearance"}
        "400": {description: "A parameter is empty, both are given, or `sandbox` is a `job_id`.", content: *problem}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/OperatorOnly"}
        "404": {$ref: "#/components/responses/NoScope"}
        "409": {$ref: "#/components/responses/AmbiguousScope"}
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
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
        "429": {$ref: "#/components/responses/RateLimited"}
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
    Sandbox:
      name: sandbox
      in: path
      required: true
      description: |
        The sandbox's id, a unique prefix of that, or its name, which stands for the newest sandbox that has it.
        A prefix does not find one that was destroyed.
      schema: {type: string}
    Path:
      name: path
      in: query
      required: true
      description: A path in the sandbox. It is absolute, or starts at the working folder. Links in it are followed.
      schema: {type: string, minLength: 1}
    User:
      name: user
      in: query
      description: Whose rights the transfer has, as in `Exec`. The default is the sandbox's own user.
      schema: {type: string}
    Checkpoint:
      name: checkpoint
      in: path
      required: true
      schema: {$ref: "#/components/schemas/Name"}
    Upload:
      name: sha256
      in: path
      required: true
      description: The digest of the part's content.
      schema: {$ref: "#/components/schemas/SHA256"}
    AuditBatch:
      name: batch
      in: query
      description: |
        Only the events of this batch and its jobs. Give its id, a unique prefix of that, or its name. A whole id works
        also once the batch is deleted.
      schema: {type: string, minLength: 1}

  responses:
    Batch:
      description: The batch's status.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Batch"}
    Sandbox:
      description: The sandbox as it stands.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Sandbox"}
    Checkpoint:
      description: The checkpoint.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Checkpoint"}
    Done:
      description: Success.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Empty"}
    Unauthorized:
      description: The token is missing, wrong or revoked. Never on the private socket.
      headers:
        WWW-Authenticate:
          required: true
          schema: {type: string, enum: [Bearer]}
      content: *problem
    Forbidden: {description: The token is not a user token., content: *problem}
    NotLocal: {description: "The token is not a user token, or the request has a token and `local` or `home`.", content: *problem}
    OperatorOnly: {description: The request did not come through the private socket. No token opens this route., content: *problem}
    NoBatch: {description: There is no such batch., content: *problem}
    NoBatchOrJob: {description: "There is no such batch, or it has no such job.", content: *problem}
    Ambiguous: {description: Several batches have an id with this prefix., content: *problem}
    TooManyBatches:
      description: |
        The unfinished batches would have more than 1000 queues. A batch has one for each of its `needs`.
        `rate_limited`: as for any request.
      content: *problem
    RateLimited:
      description: |
        `rate_limited`: the token makes too many requests, or it is not valid and too many from this address were not.
        Nothing was done, so the request can be repeated. Never on the private socket.
      headers:
        Retry-After:
          required: true
          description: In seconds.
          schema: {type: integer}
      content: *problem
    Fault: {description: The server or its store has a fault., content: *problem}
    Unavailable: {description: The store does not answer. Try again., content: *problem}
    NotCancelledYet:
      description: The store does not answer, or the cancellation is stored but was not carried out within 30 seconds. Try again.
      content: *problem
    Full: {description: The store is short of space., content: *problem}
    NotCreator: {description: "The token is not a user token. `refused`: it is not the sandbox's creator.", content: *problem}
    NoSandbox: {description: "`sandbox_not_found`: there is no such sandbox.", content: *problem}
    AmbiguousSandbox: {description: Several sandboxes have an id with this prefix., content: *problem}
    AmbiguousOrRestored:
      description: "Several sandboxes have an id with this prefix. `interrupted`: the sandbox was restored during the request."
      content: *problem
    Ended:
      description: "`sandbox_ended`: the sandbox was destroyed, has expired or has failed. `sandbox_lost`: it is `lost`."
      content: *problem
    Interrupted:
      description: |
        The server, its store or the worker has a fault. `interrupted`: the way to the worker broke. The request may have
        been carried out in part, and the sandbox may live on.
      content: *problem
    BadPath: {description: "`invalid_path`: the path is empty or too long, leads through a file or in a loop, or names a special file.", content: *problem}
    PathDenied:
      description: |
        The token is not a user token. `refused`: it is not the sandbox's creator, or the sandbox cannot act as `user`.
        `permission_denied`: that user may not do this at the path.
      content: *problem
    NoFile: {description: "`sandbox_not_found`: there is no such sandbox. `file_not_found`: the path leads nowhere.", content: *problem}
    IsFolder:
      description: |
        Several sandboxes have an id with this prefix. `is_directory`: there is a folder in the place of the file.
        `interrupted`: the sandbox was restored during the request.
      content: *problem
    NoSpace: {description: "`no_space`: the sandbox would pass its `max_disk_mb`, or the disk is full.", content: *problem}
    NoCheckpoints:
      description: "The token is not a user token. `refused`: it is not the creator of the sandbox, or of a checkpoint that would be replaced, or the tier is `landlock` or `process`."
      content: *problem
    BadCheckpointName: {description: That is not a name for a checkpoint., content: *problem}
    NoCheckpoint: {description: There is no such checkpoint., content: *problem}
    NoScope: {description: "No batch has this name or prefix. `sandbox_not_found`: no sandbox has.", content: *problem}
    AmbiguousScope: {description: Several batches or sandboxes have an id with this prefix., content: *problem}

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
    SandboxID:
      type: string
      pattern: "^[0-9a-f]{12}$"
      example: 7b0c4e19a2d6
    ToolboxID:
      type: string
      description: Draw it at random, and keep it secret. Any user who knows it can take the calls.
      pattern: "^[0-9a-f]{32}$"
    Name:
      type: string
      description: The name of a sandbox, a checkpoint or a tool.
      pattern: "^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,127}$"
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
    Limit: {type: string, enum: [memory, cpu, disk, pids, tokens, cost], description: The limit at which it was `killed`.}
    Stream:
      type: string
      enum: [stdout, stderr]
    Level:
      type: string
      description: How much an event matters, lowest first.
      enum: [debug, info, warning, error, critical]
    Category:
      type: string
      description: What an event is about.
      enum: [batch, sandbox, execution, policy, network, model, usage, tool, file, checkpoint, access]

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
        home: {type: string, description: As in `Creation`. It makes the batch local.}
        toolbox: {$ref: "#/components/schemas/Toolbox"}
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
        local: {type: boolean, description: Keeps a local batch local. Without it or `home` the batch goes to the fleet. Refused with a token.}
        home: {type: string, description: As in `Creation`. It keeps a local batch local.}
      example: {retries: 0, budget: {max_cost_usd: 5}}
    TokenRequest:
      type: object
      additionalProperties: false
      required: [name, role]
      properties:
        name: {$ref: "#/components/schemas/TokenName"}
        role: {$ref: "#/components/schemas/Role"}
      example: {name: ada, role: user}

    Creation:
      type: object
      description: A sandbox that is to be made. At most 512 KiB of JSON.
      additionalProperties: false
      properties:
        name:
          description: It can stand for the id. No other live sandbox may have it.
          allOf: [$ref: "#/components/schemas/Name"]
        from:
          description: The checkpoint to start from. Its capability, `env` and `context` lie under those given here.
          allOf: [$ref: "#/components/schemas/Name"]
        capability:
          type: object
          description: |
            Any of the keys of a `Capability`; here none is required. They are laid over the checkpoint's capability, or
            else over the defaults, which the example of `Job` has. Objects are merged, and lists are replaced.
            `timeout_seconds`, `max_cpu_seconds` and `max_output_bytes` hold for each command, and the other limits for
            the whole sandbox.
        env: {type: object, additionalProperties: {type: string}, description: Variables for every command.}
        context: {type: object, additionalProperties: true, description: "Facts for every command, as in `Job`."}
        caller_env: {type: object, additionalProperties: {type: string}, description: The variables that the `read_env` permission may pass.}
        labels: {type: object, additionalProperties: {type: string}, description: Copied to the sandbox.}
        requires: {type: object, additionalProperties: {type: string}, description: As in `Job`.}
        idle_seconds:
          type: number
          minimum: 0
          maximum: 1000000000
          description: |
            The sandbox expires once no command, transfer or connection has used it for so long. Processes that were
            left running do not count. From 0.001; 0 stands for 1800.
        wait_seconds: {type: number, default: 10, description: "How long to wait for a worker to have room, or for a first worker."}
        parts: {type: array, items: {$ref: "#/components/schemas/SHA256"}, description: The parts of its image. See `putUpload`. Ignored with `from`.}
        toolbox: {$ref: "#/components/schemas/Toolbox"}
        home: {type: string, description: "The `home` that `sbx local` prints, which picks its worker in the background. Refused with a token."}
      example:
        name: demo
        env: {GREETING: hello}
        capability:
          permissions: [listen]
          resource_limits: {max_memory_mb: 256}
    Exec:
      type: object
      description: A command for a sandbox. It has exactly one of `command`, `shell` and `code`.
      additionalProperties: false
      oneOf:
        - required: [command]
        - required: [shell]
        - required: [code, language]
      properties:
        command: {type: array, minItems: 1, items: {type: string}, description: As in `Job`.}
        shell: {type: string, minLength: 1, description: As in `Job`.}
        code: {type: string, minLength: 1, description: As in `Job`.}
        language: {type: string, description: As in `Job`.}
        env: {type: object, additionalProperties: {type: string}, description: Variables to set. They win over the sandbox's.}
        context: {type: object, additionalProperties: true, description: Facts for the rules. They win over the sandbox's.}
        stdin: {type: string, description: The start of its input.}
        cwd: {type: string, description: "Where it starts: absolute, or from the working folder. If it cannot start there, it is `denied`."}
        user:
          type: string
          description: |
            `USER` or `USER:GROUP`, by name or number. Another than the sandbox's own is `denied`, unless that is root or
            the sandbox has the permission `exec_as_root`, and it has more than one id (see sandboxes.md).
        timeout_seconds: {type: number, minimum: 0, maximum: 1000000000, description: "From 0.001. It replaces the capability's, unless it is 0."}
        max_output_bytes: {type: integer, minimum: 0, maximum: 67108864, description: "It replaces the capability's, unless it is 0."}
        terminal:
          description: Gives the command a terminal of this size. All of its output is then stdout.
          allOf: [$ref: "#/components/schemas/Window"]
      example: {shell: echo $GREETING, timeout_seconds: 300}
    Window:
      type: object
      additionalProperties: false
      properties:
        rows: {type: integer, minimum: 0, maximum: 65535}
        columns: {type: integer, minimum: 0, maximum: 65535}
      example: {rows: 24, columns: 80}
    Saving:
      type: object
      additionalProperties: false
      required: [sandbox_id]
      properties:
        sandbox_id: {type: string, minLength: 1, description: "The sandbox's id, a unique prefix of that, or its name."}
        replace: {type: boolean, description: Replace a checkpoint that has the name.}
      example: {sandbox_id: demo}
    Restoring:
      type: object
      additionalProperties: false
      required: [checkpoint]
      properties:
        checkpoint: {$ref: "#/components/schemas/Name"}
    Toolbox:
      type: object
      description: The functions that your program serves with `serveToolbox`. They win over a worker's tools of the same name.
      additionalProperties: false
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/ToolboxID"}
        tools: {type: array, nullable: true, items: {$ref: "#/components/schemas/Tool"}}
    Tool:
      type: object
      description: What a sandbox learns of a tool from `GET $SBX_TOOLS_URL`.
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        description: {type: string}
    ToolAnswer:
      type: object
      description: At most 513 KiB of JSON.
      additionalProperties: false
      properties:
        result: {nullable: true, description: Any JSON value.}
        error: {type: string, description: "If it is not empty, the call fails. The sandbox sees the text."}
      example: {result: {sum: 3}}

    Job:
      type: object
      description: |
        One run of one command. It has exactly one of `command`, `shell` and `code`, and no templates. Paths are relative
        to its working folder, with `/` between names and no `..`.
      additionalProperties: false
      required: [id, capability]
      oneOf:
        - required: [command]
        - required: [shell]
        - required: [code, language]
      properties:
        id: {type: string, minLength: 1, description: "Your name for the job, of at most 4096 bytes. Its samples share it."}
        task: {type: string, description: Copied to the result. At most 4096 bytes.}
        sample: {type: integer, minimum: 0, description: Tells the runs of one job apart.}
        labels: {type: object, additionalProperties: {type: string}, description: Copied to the result.}
        command: {type: array, minItems: 1, items: {type: string}, description: The program and its arguments. No shell reads them.}
        shell: {type: string, minLength: 1, description: Text for `sh -c`.}
        code: {type: string, minLength: 1, description: A snippet for the interpreter of its `language`. See snippets.md.}
        language:
          type: string
          description: |
            Only with `code`. In any letter case, `python` (`python3`, `py`), `javascript` (`node`, `nodejs`, `js`),
            `ruby` (`rb`), `bash` or `sh` (`shell`).
        context: {type: object, additionalProperties: true, description: More facts for the capability's `rules`.}
        from:
          description: |
            The checkpoint whose files the job, or else its `setup`, starts with, as it is when the batch is submitted.
            The job must name the same `image`. Refused on the `landlock` and `process` tiers.
          allOf: [$ref: "#/components/schemas/Name"]
        setup: {$ref: "#/components/schemas/Setup"}
        grader: {$ref: "#/components/schemas/Grader"}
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
    Setup:
      type: object
      description: |
        A step that runs once for all jobs of the batch that have the same. They start from the files that it leaves.
        Its keys are as in `Job`. Refused on the `landlock` and `process` tiers.
      additionalProperties: false
      required: [capability]
      oneOf:
        - required: [command]
        - required: [shell]
      properties:
        command: {type: array, minItems: 1, items: {type: string}}
        shell: {type: string, minLength: 1}
        env: {type: object, additionalProperties: {type: string}}
        files: {type: object, additionalProperties: {type: string}}
        uploads: {type: array, items: {$ref: "#/components/schemas/Upload"}}
        capability:
          description: It must have the job's tier and image, and no `model_providers`.
          allOf: [$ref: "#/components/schemas/Capability"]
    Grader:
      type: object
      description: A step that scores what the job left. Its keys are as in `Job`, but its files go to `/grader`. See grading.md.
      additionalProperties: false
      required: [capability]
      oneOf:
        - required: [command]
        - required: [shell]
      properties:
        command: {type: array, minItems: 1, items: {type: string}}
        shell: {type: string, minLength: 1}
        env: {type: object, additionalProperties: {type: string}}
        files: {type: object, additionalProperties: {type: string}}
        uploads: {type: array, items: {$ref: "#/components/schemas/Upload"}}
        same_sandbox: {type: boolean, description: Shows it all that the job changed.}
        capability:
          description: It must have the job's tier, image and workdir.
          allOf: [$ref: "#/components/schemas/Capability"]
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
        What a job or a sandbox may use, with the keys of a capability file (see capability.md). For a job the server fills
        in no defaults; the example of `Job` has them. On a tier where a key is *refused*, using it gives 400.
      additionalProperties: false
      required: [sandbox_tier, filesystem_config, resource_limits]
      properties:
        sandbox_tier: {$ref: "#/components/schemas/Tier"}
        filesystem_config: {$ref: "#/components/schemas/Filesystem"}
        resource_limits: {$ref: "#/components/schemas/Limits"}
        workdir: {type: string, description: "The working folder, a clean absolute path other than `/`. The default is the image's, or `/workspace`."}
        permissions:
          type: array
          nullable: true
          items: {type: string}
          description: |
            `read_env` passes the submission's `env` or the sandbox's `caller_env`, less the names that look like a secret's.
            `spawn_subprocess` lets a snippet that starts processes pass the code scan. `listen` allows `forwardPort`, and
            `exec_as_root` any `user` in a sandbox's commands and transfers. Others grant nothing.
        env_allowlist:
          type: array
          nullable: true
          items: {type: string}
          description: The names that `read_env` passes. Null passes any, and an empty list none.
        denied_hosts: {type: array, items: {type: string}, description: Wins over every rule. Refused on the `process` tier.}
        network_egress_rules:
          type: array
          nullable: true
          items: {$ref: "#/components/schemas/EgressRule"}
          description: The hosts that it may reach. See network.md. Refused on the `landlock` and `process` tiers.
        model_providers:
          type: array
          items: {type: string}
          description: The providers that it may call. It needs a worker that has them. Refused on the `landlock` tier.
        tool_allowlist:
          type: array
          items: {type: string}
          description: The tools that it may call. It needs a worker that has those which its `toolbox` lacks. Refused on the `landlock` tier.
        user: {type: string, description: "Who it runs as, such as `root` or `1000:1000`. The `landlock` and `process` tiers refuse all but `nobody`."}
        code_scan: {type: string, enum: [deny, warn, "off"], description: What becomes of `code` that asks for more than is granted. The default is `deny`.}
        audit_level:
          type: string
          enum: [debug, info, warning, error, critical, "off"]
          description: The lowest level that is audited. The default is `info`. Refusals and kills always are.
        image:
          type: string
          description: |
            An OCI image: a registry's reference, or `sha256:` and the digest of one that is sent (see `putUpload`), but
            never a path. Refused on the `landlock` and `process` tiers.
        process_config: {$ref: "#/components/schemas/Process"}
        rules: {type: array, items: {$ref: "#/components/schemas/Rule"}, description: They decide on each command and tool call. See policy.md.}
        default_action: {type: string, enum: [allow, deny, audit, block], description: For when no rule matches. The default is `allow`.}
        policy:
          type: string
          description: The name of the policy document that it was made from. With one, `env` cannot set variables that load code.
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
          description: Refused on the `landlock` and `process` tiers, and on `firecracker` if one is writable.
        denied_paths: {type: array, items: {type: string}, description: Globs of paths that win over any grant. Refused on the `landlock` and `process` tiers.}
        allow_hidden: {type: boolean, description: "False hides dot files in mounts, and is refused on the `landlock` and `process` tiers."}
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
        allow_subprocess: {type: boolean, description: "False forbids new processes, and is refused on the `process` tier."}
        allow_shell: {type: boolean, description: False forbids shells.}
        allowed_commands: {type: array, items: {type: string}, description: Globs of programs. Empty allows any.}
        denied_commands: {type: array, items: {type: string}, description: Globs of programs. They win over `allowed_commands`.}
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
      required: [field, operator, value]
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
        code:
          type: string
          description: Present for the causes that a program may act on. Each response says which it can have.
          enum: [sandbox_not_found, sandbox_lost, sandbox_ended, interrupted, no_room, rate_limited, refused, file_not_found,
            permission_denied, is_directory, invalid_path, no_space, connection_refused]
    Empty:
      type: object
      additionalProperties: false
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
        counts: &counts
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
        tools: {type: array, items: {type: string}, description: Those that the batch's toolbox lacks.}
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
      description: How one sample of a job, or one command in a sandbox, ended. See results.md.
      additionalProperties: false
      required: [batch, id, task, sample, job_id, status, message, exit_code, score, stdout, stderr, truncated, duration_ms,
        resource_usage, tier, enforcement, worker, attempts, artifacts, labels, trace_id]
      properties:
        batch: {type: string, pattern: "^([0-9a-f]{12})?$", description: The batch's id. Empty for a command in a sandbox.}
        id: {type: string, description: "The job's `id`, or the command's `exec_id`, which counts from 1."}
        task: {type: string}
        sample: {type: integer}
        job_id:
          type: string
          description: For a command in a sandbox, the sandbox's id.
          oneOf:
            - $ref: "#/components/schemas/JobID"
            - $ref: "#/components/schemas/SandboxID"
        status: {$ref: "#/components/schemas/Status"}
        limit: {$ref: "#/components/schemas/Limit"}
        message: {type: string, description: Why it has this status. May be empty.}
        hint: {type: string, description: "What to change, for some denials and errors."}
        exit_code:
          type: integer
          nullable: true
          description: The command's; 128+N for signal N; 124 for `timeout`; 137 for `killed`; 126 or 127 if it could not start; else null.
        score: {type: number, nullable: true, description: "Its grader's, or else what follows from the status."}
        scores: {type: object, additionalProperties: {type: number}, description: The named ones that its grader wrote.}
        grader: {$ref: "#/components/schemas/Grading"}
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
        charges: {type: array, items: {$ref: "#/components/schemas/Charge"}, description: "They add up to the tokens and the cost, which for a command are all that its sandbox has spent."}
        refusals: {type: array, items: {$ref: "#/components/schemas/Decision"}}
        allowed: {type: array, items: {$ref: "#/components/schemas/Decision"}, description: The hosts and tools that it was let through to.}
        warnings: {type: array, items: {type: string}, description: What did not change the verdict but may explain it.}
    Grading:
      type: object
      description: How a job's grader ended. The keys are as in `Result`, but `status` says nothing of the score.
      additionalProperties: false
      required: [status, message, exit_code, stdout, stderr, truncated, duration_ms, resource_usage]
      properties:
        status: {$ref: "#/components/schemas/Status"}
        limit: {$ref: "#/components/schemas/Limit"}
        message: {type: string}
        exit_code: {type: integer, nullable: true}
        stdout: {type: string}
        stderr: {type: string}
        truncated: {type: boolean}
        duration_ms: {type: number}
        resource_usage: {$ref: "#/components/schemas/Usage"}
        refusals: {type: array, items: {$ref: "#/components/schemas/Decision"}}
    JobPage:
      type: object
      additionalProperties: false
      required: [jobs, matches, scored, passed, current]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/JobRow"}}
        matches: {type: integer}
        scored: {type: integer, description: Among all that match.}
        passed: {type: integer, description: Among all that match.}
        current: {type: boolean, description: "False while the server is still reading the batch. Jobs may then be missing, or shown as they were earlier."}
    JobRow:
      type: object
      description: The keys are as in `Result`. A failed job's message ends with the last line of its stderr. It is cut at 160 bytes, and other texts at 256.
      additionalProperties: false
      required: [job_id, id, task, sample, labels, state, score, message, seconds, cost_usd, tokens_used, worker, attempts]
      properties: &jobRow
        job_id: {$ref: "#/components/schemas/JobID"}
        id: {type: string}
        task: {type: string}
        sample: {type: integer}
        labels: {type: string, description: "Each as `key=value`, with spaces between."}
        state: {type: string, description: "Its status, `queued` or `running`."}
        limit: {$ref: "#/components/schemas/Limit"}
        score: {type: number, nullable: true}
        message: {type: string}
        seconds: {type: number, description: How long its command ran.}
        cost_usd: {type: number}
        tokens_used: {type: integer, format: int64}
        worker: {type: string}
        attempts: {type: integer}
    JobDetail:
      type: object
      additionalProperties: false
      required: [job_id, id, task, sample, labels, state, score, message, seconds, cost_usd, tokens_used, worker, attempts, batch, command, live_bytes, result]
      properties:
        <<: *jobRow
        batch: {$ref: "#/components/schemas/BatchID"}
        command: {type: string, description: "Its command, shell text or code, up to 64 KiB."}
        live_bytes: {type: integer, format: int64, description: How much of each stream is sent while it runs.}
        result: {nullable: true, allOf: [$ref: "#/components/schemas/Result"]}
    Charge:
      type: object
      description: The use of one model from one source, over all attempts. See spending.md.
      additionalProperties: false
      required: [calls, cost_usd, tokens_used, input_tokens, output_tokens]
      properties:
        source: {type: string, enum: [metered, reported, unsettled]}
        provider: {type: string}
        model: {type: string}
        grader: {type: boolean, description: The job's grader made them.}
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
        kind: {type: string, enum: [egress, model, usage, tool]}
        target: {type: string, description: "A host, route, subject or tool. The job chose it."}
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
    ReportGroup:
      type: object
      description: The figures for the results that have one value of a label.
      additionalProperties: false
      required: [value, results, counts, scored, unscored, passed, tasks, mean_score, pass_at_k, scores, limits, cost_usd, tokens_used,
        cost_per_pass_usd, grader_spend, unsettled_spend, estimated_calls, duration_ms]
      properties:
        value: &labelValue {type: string, nullable: true, description: Null for the jobs that lack the label.}
        <<: &summary
          results: {type: integer, description: "`scored` plus `unscored`."}
          counts: *counts
          scored: {type: integer}
          unscored: {type: integer}
          passed: {type: integer, description: Results with a score of 1 or more.}
          tasks: {type: integer}
          mean_score: {$ref: "#/components/schemas/Estimate"}
          pass_at_k: {type: object, description: By k., additionalProperties: {$ref: "#/components/schemas/Estimate"}}
          scores: {type: object, description: The graders' named scores., additionalProperties: {$ref: "#/components/schemas/NamedScore"}}
          more_scores: {type: boolean, description: "There were more than 50 names, and the rest are left out."}
          limits: {$ref: "#/components/schemas/LimitsMet"}
          cost_usd: {type: number}
          tokens_used: {type: integer, format: int64}
          cost_per_pass_usd: &costPerPass {type: number, nullable: true, description: Null if none passed.}
          grader_spend: {$ref: "#/components/schemas/SpendPart"}
          unsettled_spend: {$ref: "#/components/schemas/SpendPart"}
          estimated_calls: {type: integer, format: int64}
          duration_ms:
            type: object
            nullable: true
            description: Of the jobs that ran and have a score. Null if there are none.
            additionalProperties: false
            required: [mean, p50, p90, p95, p99, max]
            properties: {mean: {type: number}, p50: {type: number}, p90: {type: number}, p95: {type: number}, p99: {type: number}, max: {type: number}}
    Report:
      type: object
      description: The figures for a batch. See reports.md.
      additionalProperties: false
      required: [batch, name, state, created_at, partial, pending, other_spend, charges, labels, examples,
        results, counts, scored, unscored, passed, tasks, mean_score, pass_at_k, scores, limits, cost_usd, tokens_used,
        cost_per_pass_usd, grader_spend, unsettled_spend, estimated_calls, duration_ms]
      properties:
        batch: {$ref: "#/components/schemas/BatchID"}
        name: {type: string}
        state: {type: string, enum: [queued, running, finished, cancelled]}
        created_at: {type: string, format: date-time}
        finished_at: {type: string, format: date-time}
        partial: {type: boolean, description: Some job is unscored or pending.}
        pending: {type: integer, description: Jobs that have no result yet.}
        <<: *summary
        other_spend:
          description: That of running jobs, and of results that a retry has replaced.
          allOf: [{$ref: "#/components/schemas/SpendPart"}]
        charges: {type: array, items: {$ref: "#/components/schemas/Charge"}, description: The dearest first.}
        labels: {type: array, items: {type: string}, description: "Up to 50 of the names that `by` can take."}
        by: {type: string}
        groups: {type: array, items: {$ref: "#/components/schemas/ReportGroup"}}
        examples:
          type: array
          description: Of each status, the first 10 jobs that did not pass.
          items:
            type: object
            additionalProperties: false
            required: [id, task, sample, job_id, status, score, message]
            properties:
              id: {type: string}
              task: {type: string}
              sample: {type: integer}
              job_id: {$ref: "#/components/schemas/JobID"}
              status: {$ref: "#/components/schemas/Status"}
              score: {type: number, nullable: true}
              message: {type: string}
    Estimate:
      type: object
      description: A mean over tasks, with its 95% interval.
      additionalProperties: false
      required: [value, low, high, tasks, tasks_left_out]
      properties: &estimate
        value: {type: number, nullable: true, description: Null if no task counts.}
        low: {type: number, nullable: true, description: Null if there is no interval.}
        high: {type: number, nullable: true}
        method: {type: string, enum: [wilson, bonett-price, student-t]}
        tasks: {type: integer}
        tasks_left_out: {type: integer, description: Those with too few scored samples to count.}
    NamedScore:
      type: object
      additionalProperties: false
      required: [value, low, high, tasks, tasks_left_out, jobs]
      properties:
        <<: *estimate
        jobs: {type: integer, description: Those whose grader wrote this name.}
    LimitsMet:
      type: object
      description: Where a limit, rather than an answer, may have set a score.
      additionalProperties: false
      required: [killed, timed_out, graders_killed, graders_timed_out, lowered_jobs, lowered_calls, cut_calls]
      properties:
        killed:
          type: object
          description: Jobs, by limit.
          additionalProperties: false
          properties: {memory: {type: integer}, cpu: {type: integer}, disk: {type: integer}, pids: {type: integer}, tokens: {type: integer}, cost: {type: integer}}
        timed_out: {type: integer}
        graders_killed: {type: integer}
        graders_timed_out: {type: integer}
        lowered_jobs: {type: integer, description: Jobs that had any of the `lowered_calls`.}
        lowered_calls: {type: integer, format: int64, description: As in `Charge`.}
        cut_calls: {type: integer, format: int64}
    SpendPart:
      type: object
      description: A part of the report's `cost_usd` and `tokens_used`.
      additionalProperties: false
      required: [cost_usd, tokens_used]
      properties:
        cost_usd: {type: number}
        tokens_used: {type: integer, format: int64}
    ComparisonGroup:
      type: object
      description: What changed among the results that have one value of a label.
      additionalProperties: false
      required: [value, shared_tasks, better, worse, unchanged, only_in_a, only_in_b, unscored_tasks, mean_score, pass_at_k, spent_a, spent_b]
      properties:
        value: *labelValue
        <<: &paired
          shared_tasks: {type: integer, description: "Those with a score in both: `better` plus `worse` plus `unchanged`."}
          better: {type: integer}
          worse: {type: integer}
          unchanged: {type: integer}
          only_in_a: {type: integer}
          only_in_b: {type: integer}
          unscored_tasks: {type: integer, description: "Those with results in both, but in one or both no score."}
          mean_score: {$ref: "#/components/schemas/Difference"}
          pass_at_k: {type: object, description: By k., additionalProperties: {$ref: "#/components/schemas/Difference"}}
          spent_a: {$ref: "#/components/schemas/Spent"}
          spent_b: {$ref: "#/components/schemas/Spent"}
    Comparison:
      type: object
      description: What changed from batch A to batch B on the tasks that they share. `a` and `b` are about the whole batches.
      additionalProperties: false
      required: [a, b, partial, changes, shared_tasks, better, worse, unchanged, only_in_a, only_in_b, unscored_tasks, mean_score, pass_at_k, spent_a, spent_b]
      properties:
        a: {$ref: "#/components/schemas/Report"}
        b: {$ref: "#/components/schemas/Report"}
        partial: {type: boolean}
        <<: *paired
        by: {type: string}
        groups: {type: array, items: {$ref: "#/components/schemas/ComparisonGroup"}}
        changes:
          type: array
          description: The tasks whose mean score moved, the largest move first.
          items:
            type: object
            additionalProperties: false
            required: [task, a, b, change]
            properties: {task: {type: string}, a: {type: number}, b: {type: number}, change: {type: number}}
    Difference:
      type: object
      description: One figure in both batches, on the same tasks, and B's less A's.
      additionalProperties: false
      required: [a, b, change]
      properties:
        a: {type: number, nullable: true}
        b: {type: number, nullable: true}
        change: {$ref: "#/components/schemas/Estimate"}
    Spent:
      type: object
      description: What one batch used on the shared tasks.
      additionalProperties: false
      required: [results, passed, cost_usd, tokens_used, cost_per_pass_usd]
      properties:
        results: {type: integer}
        passed: {type: integer}
        cost_usd: {type: number}
        tokens_used: {type: integer, format: int64}
        cost_per_pass_usd: *costPerPass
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
        stream: {$ref: "#/components/schemas/Stream"}
        offset: {type: integer, format: int64, description: "Of `data` within the stream, in bytes."}
        data: {type: string, format: byte, description: In base64.}

    Sandbox:
      type: object
      description: A persistent sandbox as it stands.
      additionalProperties: false
      required: [sandbox_id, status, tier, worker, workspace, enforcement, execs, running, resource_usage, created_at, capability]
      properties:
        sandbox_id: {$ref: "#/components/schemas/SandboxID"}
        status:
          type: string
          description: |
            In the first three it is live, and takes commands.

            | Status | Meaning |
            | --- | --- |
            | `created` | It has run no command yet |
            | `running` | A command is running |
            | `stopped` | None is, but processes that one left may be |
            | `expired` | It went unused for `idle_seconds` |
            | `failed` | It went too far over a limit to be kept |
            | `lost` | With its worker, or by a fault of that |
            | `destroyed` | By a user |
          enum: [created, running, stopped, expired, failed, lost, destroyed]
        tier: {$ref: "#/components/schemas/Tier"}
        name: {$ref: "#/components/schemas/Name"}
        message: {type: string, description: "Why it has ended, or denies every command."}
        worker: {type: string}
        workspace: {type: string, description: Its working folder.}
        image: {type: string, description: The digest of its image.}
        from: {type: string, description: The checkpoint that it last started from.}
        enforcement: {type: array, items: {type: string}, description: As in `Result`.}
        execs: {type: integer, description: Its commands so far.}
        running: {type: integer, description: Those that have not ended.}
        resource_usage:
          description: Over its whole life.
          allOf: [$ref: "#/components/schemas/Usage"]
        charges: {type: array, items: {$ref: "#/components/schemas/Charge"}}
        creator: {type: string, description: The name of the token that created it. Absent if the operator did.}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time, description: Present while it is idle.}
        ended_at: {type: string, format: date-time}
        labels: {type: object, additionalProperties: {type: string}}
        capability: {$ref: "#/components/schemas/Capability"}
    ExecLine:
      type: object
      description: One line of a command's stream. See `exec`.
      additionalProperties: false
      oneOf:
        - required: [exec_id]
        - required: [stream, data]
        - required: [result]
        - required: [problem]
      properties:
        exec_id: {type: string}
        stream: {$ref: "#/components/schemas/Stream"}
        data: {type: string, format: byte, description: In base64.}
        result: {$ref: "#/components/schemas/Result"}
        problem: {$ref: "#/components/schemas/Problem"}
    Checkpoint:
      type: object
      additionalProperties: false
      required: [name, sandbox_id, size, sha256, created_at, capability]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        sandbox_id:
          description: The sandbox that it was saved from.
          allOf: [$ref: "#/components/schemas/SandboxID"]
        size: {type: integer, format: int64, description: "Of its archive, in bytes."}
        sha256: {$ref: "#/components/schemas/SHA256"}
        image: {type: string, description: The digest of the image that it lies on.}
        creator: {type: string, description: The name of the token that saved it. Absent if the operator did.}
        created_at: {type: string, format: date-time}
        capability: {$ref: "#/components/schemas/Capability"}
    ToolCall:
      type: object
      additionalProperties: false
      required: [tool, sandbox_id, arguments]
      properties:
        id: {type: string, description: For `answerCall`. Every call in a stream has one.}
        tool: {type: string}
        sandbox_id: {type: string, description: "The caller: a sandbox's id, or a `job_id`."}
        arguments: {nullable: true, description: "Any JSON value, as the caller chose it. `{}` if it sent none."}
    Event:
      type: object
      description: An entry of the audit log. `target` and `details` may hold a job's own text.
      additionalProperties: false
      required: [timestamp, datetime, level, category, action, target, details, allowed, sandbox_id, count]
      properties:
        timestamp: {type: number, description: "`datetime` in seconds since 1970."}
        datetime: {type: string, format: date-time}
        level: {$ref: "#/components/schemas/Level"}
        category: {$ref: "#/components/schemas/Category"}
        action: {type: string, description: "What happened, such as `start`, `connect` or `upload`."}
        target: {type: string, description: "To what, such as a command, a host or a path. The middle of a long text is left out."}
        details: {type: object, additionalProperties: true, description: Its keys depend on the action.}
        allowed: {type: boolean, description: False for a refusal or a kill.}
        sandbox_id: {type: string, description: "A sandbox's id or a `job_id`. Empty if the event has neither."}
        batch: {$ref: "#/components/schemas/BatchID"}
        user: {type: string, description: The name of the token behind it.}
        worker: {type: string}
        count: {type: integer, format: int64, description: Above 1 if it stands for several like events.}
        cursor: {type: string, description: For `after`. Every event in a stream has one.}
    Clearance:
      type: object
      additionalProperties: false
      required: [cleared]
      properties:
        cleared: {type: integer, format: int64, description: The sum of the deleted events' `count`.}

    Worker:
      type: object
      description: A live worker, as it describes itself.
      additionalProperties: false
      required: [name, state, version, platform, tiers, slots, memory_mb, providers, labels, paths, running, sandboxes, reserved_memory_mb, started_at]
      properties:
        name: {type: string}
        state: {type: string, enum: [ready, draining], description: "A worker that is `draining` finishes what it has, and then ends."}
        version: {type: string}
        platform: {type: string, example: linux/amd64}
        tiers: {type: array, items: {$ref: "#/components/schemas/Tier"}}
        slots: {type: integer, description: The most jobs that it runs at once.}
        memory_mb: {type: integer, description: What it has for jobs.}
        providers: {type: array, items: {type: string}}
        tools: {type: array, items: {type: string}}
        labels: {type: object, additionalProperties: {type: string}}
        paths: {type: array, items: {type: string}, description: The host paths within which jobs may mount.}
        running: {type: integer}
        sandboxes: {type: integer, description: "Its live persistent sandboxes, which take memory and no slot."}
        reserved_memory_mb: {type: integer, description: Set aside for those and for the jobs that are running.}
        batch:
          description: Present if it belongs to the command that submitted this batch, and runs nothing else.
          allOf: [$ref: "#/components/schemas/BatchID"]
        home: {type: string, description: "Present if it works in the background for the operator, and takes only what has this `home`."}
        probing: {type: array, items: {$ref: "#/components/schemas/Tier"}, description: The tiers that it has yet to offer or to rule out. A new sandbox waits for them.}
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
