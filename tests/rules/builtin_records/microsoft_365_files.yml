m365-labels-removed:
  matching: {Operation: FileSensitivityLabelRemoved, ObjectId: 'f{index}'}
  non_matching:
    Operation: FileSensitivityLabelChanged
    ObjectId: f{index}
    SensitivityLabelEventData: {LabelEventType: 1}
  count: 10
m365-label-removed:
  matching: {Operation: SensitivityLabelRemoved}
  non_matching: {Operation: SensitivityLabelApplied}
m365-bulk-usb-copies:
  matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileCopiedToRemovableMedia
  non_matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileRead
  count: 50
m365-bulk-share-copies:
  matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileCopiedToNetworkShare
  non_matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileModified
  count: 100
m365-bulk-printing:
  matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FilePrinted
  non_matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileRead
  count: 40
m365-bulk-archiving:
  matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileArchived
  non_matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileCreated
  count: 50
m365-bulk-uploads:
  matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileUploadedToCloud
    TargetDomain: drop.example
  non_matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileUploadedToCloud
    TargetDomain: corp.sharepoint.com
  count: 50
m365-personal-storage-uploads:
  matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileUploadedToCloud
    TargetDomain: www.dropbox.com
  non_matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: FileUploadedToCloud
    TargetDomain: notdropbox.com
  count: 10
m365-ai-site-uploads:
  matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: PastedToBrowser
    TargetDomain: chatgpt.com
  non_matching:
    Workload: Endpoint
    ObjectId: f{index}
    Operation: PastedToBrowser
    TargetDomain: wiki.corp.example
  count: 10
m365-bulk-public-links:
  matching: {Operation: AnonymousLinkCreated, ObjectId: 'f{index}'}
  non_matching: {Operation: CompanyLinkCreated, ObjectId: 'f{index}'}
  count: 20
m365-onedrive-taken-over:
  matching:
    Operation: SiteCollectionAdminAdded
    TargetUserOrGroupName: '{user}'
    ObjectId: https://corp-my.example/personal/cfo_corp_example
  non_matching:
    Operation: SiteCollectionAdminAdded
    TargetUserOrGroupName: bob@corp.example
    ObjectId: https://corp-my.example/personal/bob_corp_example
