// Short names for the generated message types: gs_pb_hit for Graphstep__V1__Hit, and so on.
#ifndef GS_RPC_MESSAGES_H
#define GS_RPC_MESSAGES_H

#include "graphstep/v1/link.pb-c.h"
#include "graphstep/v1/socket.pb-c.h"

// clang-format off
#define GS_MESSAGES(X) \
  X(Attribute, attribute) X(Block, block) X(Breakpoint, breakpoint) X(BreakpointList, breakpoint_list) \
  X(ClientFrame, client_frame) X(Command, command) X(Element, element) X(Empty, empty) X(End, end) \
  X(Event, event) X(FindNonfiniteRequest, find_nonfinite_request) X(Frame, frame) X(GraphPart, graph_part) \
  X(Hello, hello) X(Histogram, histogram) X(History, history) X(HistoryPoint, history_point) \
  X(HistoryRequest, history_request) X(Hit, hit) X(HitList, hit_list) X(IdRequest, id_request) \
  X(ListHitsRequest, list_hits_request) X(Node, node) X(Opening, opening) X(Outcome, outcome) X(Pin, pin) \
  X(PinList, pin_list) X(Position, position) X(Preset, preset) X(PresetList, preset_list) \
  X(Progress, progress) X(Query, query) X(Range, range) X(ReadHistogramRequest, read_histogram_request) \
  X(Reading, reading) X(ReadTensorRequest, read_tensor_request) X(ReadTileRequest, read_tile_request) \
  X(RecheckRequest, recheck_request) X(Reply, reply) X(Report, report) X(ResumeRequest, resume_request) \
  X(RootRequest, root_request) X(Rule, rule) X(RunSpan, run_span) X(Sample, sample) \
  X(ServerFrame, server_frame) X(Snapshot, snapshot) X(SourceLine, source_line) X(Stop, stop) \
  X(Summary, summary) X(SurveyPart, survey_part) X(Target, target) X(TargetEvent, target_event) \
  X(TargetList, target_list) X(TargetRequest, target_request) X(TensorChunk, tensor_chunk) \
  X(TensorInfo, tensor_info) X(TensorRef, tensor_ref) X(Tile, tile) X(Timeline, timeline) \
  X(Timeline__Mark, timeline__mark) X(Value, value) X(Watch, watch) X(WatchCheck, watch_check) \
  X(WatchList, watch_list) X(Welcome, welcome) \
  X(Cause, cause) X(CauseLink, cause_link) X(Moment, moment) X(Rewind, rewind) \
  X(SearchRequest, search_request) X(SearchResult, search_result) X(TensorData, tensor_data) \
  X(TensorElement, tensor_element) X(TravelRequest, travel_request) X(WhyRequest, why_request) X(Work, work) \
  X(WriteRequest, write_request) X(Refusal, refusal) X(Member, member) \
  X(Headroom, headroom) X(LostConstant, lost_constant) X(PrecisionReport, precision_report) \
  X(PrecisionRequest, precision_request) X(RootPrecision, root_precision) X(DiffCoverage, diff_coverage) \
  X(DiffReport, diff_report) X(DiffRequest, diff_request) X(Divergence, divergence) \
  X(KeptTensor, kept_tensor) X(Notice, notice) X(RunUp, run_up) X(RunUp__Point, run_up__point) \
  X(Similarity, similarity) X(Quantisation, quantisation) X(Mistake, mistake) \
  X(HealthExtent, health_extent) X(HealthRequest, health_request) X(HealthTile, health_tile) \
  X(ExtractRequest, extract_request) X(TestCasePart, test_case_part) \
  X(Unchecked, unchecked) X(Coverage, coverage) X(RuleList, rule_list) X(Token, token) \
  X(TokenList, token_list) X(WithdrawRequest, withdraw_request)
// clang-format on

#define GS_DECLARE_MESSAGE(Name, name) typedef Graphstep__V1__##Name gs_pb_##name;
GS_MESSAGES(GS_DECLARE_MESSAGE)

#define GS_PB_TYPE(name) (&graphstep__v1__##name##__descriptor)

// A message as a value: GS_PB(hit, .id = 1), or GS_PB(hit, ). A string that is left out is NULL, and packs
// as "". Messages only borrow their strings and lists, unless they come from unpacking.
#define GS_PB(name, ...) ((gs_pb_##name){.base = PROTOBUF_C_MESSAGE_INIT(GS_PB_TYPE(name)), __VA_ARGS__})

#define GS_STATE(NAME) GRAPHSTEP__V1__TARGET__STATE__##NAME
#define GS_MODE(NAME) GRAPHSTEP__V1__RESUME_REQUEST__MODE__##NAME
#define GS_TEST_FILE(NAME) GRAPHSTEP__V1__TEST_CASE_PART__FILE__##NAME
#define GS_TRAVEL_MODE(NAME) GRAPHSTEP__V1__TRAVEL_REQUEST__MODE__##NAME
#define GS_VERSION_OF_TENSOR(NAME) GRAPHSTEP__V1__TENSOR_REF__VERSION__##NAME

// The cases of each oneof.
#define GS_COMMAND(NAME) GRAPHSTEP__V1__COMMAND__BODY_##NAME
#define GS_EVENT(NAME) GRAPHSTEP__V1__EVENT__BODY_##NAME
#define GS_FRAME(NAME) GRAPHSTEP__V1__FRAME__PLACE_##NAME
#define GS_QUERY(NAME) GRAPHSTEP__V1__QUERY__REQUEST_##NAME
#define GS_REPORT(NAME) GRAPHSTEP__V1__REPORT__BODY_##NAME
#define GS_RULE(NAME) GRAPHSTEP__V1__RULE__SORT_##NAME
#define GS_TARGET_EVENT(NAME) GRAPHSTEP__V1__TARGET_EVENT__BODY_##NAME
#define GS_WHY(NAME) GRAPHSTEP__V1__WHY_REQUEST__ELEMENT_##NAME
#define GS_WRITE(NAME) GRAPHSTEP__V1__WRITE_REQUEST__VALUE_##NAME

// A write travels as one message, which must fit in what the server accepts and queues.
enum { GS_MAX_WRITE_BYTES = 48 << 20 };

// The numbers of the fields that are packed by hand, to spare large ones a copy.
enum {
  GS_CHUNK_DATA_FIELD = 2,
  GS_FRAME_RESPONSE_FIELD = 2,
  GS_EVENT_SNAPSHOT_FIELD = 2,
  GS_SNAPSHOT_HITS_FIELD = 5
};

#define GS_DEBUGGER_SERVICE "/graphstep.v1.Debugger/"
#define GS_LINK_SERVICE "/graphstep.v1.Link/"

#endif
