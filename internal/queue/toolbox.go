package queue

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"

	"sbx/internal/wire"

	"github.com/nats-io/nats.go"
)

// errNoToolbox means that the program which serves a toolbox is not connected.
var errNoToolbox = errors.New("the program that serves it is not connected")

var answerPrefix = AsWorker.inbox() + ".tool."

func toolSubject(toolbox string) string { return "sbx.tool." + toolbox }

// CallTool sends a call to the program that serves a toolbox, once, and waits for its answer.
func (q *Queue) CallTool(ctx context.Context, toolbox string, call wire.ToolCall) (answer wire.ToolAnswer, _ error) {
	data, err := plainJSON(call)
	if err != nil {
		return answer, err
	}
	// On a subject of its own: the program learns it, and must not learn how to answer for the store.
	reply, err := q.request(ctx, toolSubject(toolbox), answerPrefix+rand.Text(), data)
	if errors.Is(err, nats.ErrNoResponders) {
		err = errNoToolbox
	}
	if err != nil {
		return answer, err
	}
	return answer, decode("answer", reply.Data, &answer)
}

// plainJSON escapes no HTML, which could take a message past its largest size.
func plainJSON(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// ServeToolbox passes on the calls for a toolbox until ctx ends or pass fails. Of
// several that serve one toolbox, each call goes to one. ready is called once calls arrive.
func (q *Queue) ServeToolbox(ctx context.Context, toolbox string, ready func() error, pass func(wire.ToolCall) error) error {
	sub, err := q.nc.QueueSubscribeSync(toolSubject(toolbox), "serving")
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // it ends with the connection too
	if err = q.do(ctx, q.nc.FlushWithContext); err == nil {
		err = ready()
	}
	for err == nil {
		var msg *nats.Msg
		var call wire.ToolCall
		if msg, err = sub.NextMsgWithContext(ctx); err == nil && json.Unmarshal(msg.Data, &call) == nil {
			call.ID = strings.TrimPrefix(msg.Reply, answerPrefix)
			err = pass(call)
		}
	}
	return err
}

// AnswerTool answers a call, or returns ErrNotFound for an id that no call can have.
func (q *Queue) AnswerTool(call string, answer wire.ToolAnswer) error {
	if !token().MatchString(call) {
		return ErrNotFound
	}
	data, err := plainJSON(answer)
	if err != nil {
		return err
	}
	return q.nc.Publish(answerPrefix+call, data)
}
